import type { VNode } from "preact";
import { useEffect, useRef } from "preact/hooks";

import { METRICS } from "../compare/compare.ts";
import { periodOf } from "../race/lane.ts";
import { type Race, record, type Result } from "../race/race.ts";
import { SCENARIOS } from "../scenarios/index.ts";
import { DATABASES, type Settings } from "../settings.ts";
import { CloseUp } from "./close-up.tsx";
import { Badge, conditions, Icon, Progress, SaveButton } from "./parts.tsx";
import { Timeline } from "./timeline.tsx";

/** The plainest lock that every deployment has. */
const SOUND_LOCK = "durable-object";

interface Props {
  race: Race;
  isRunning: boolean;
  takesFocus: boolean;
  onStop(): void;
  onRerun(settings: Settings): void;
}

export function RaceView({ race, isRunning, takesFocus, onStop, onRerun }: Props): VNode {
  const { settings, lanes, result } = race;
  const summary = useRef<HTMLElement>(null);
  useEffect(() => {
    // The button that started the race may be gone, and the keyboard's place with it.
    if (takesFocus || document.activeElement === document.body) summary.current?.focus();
  }, [race.token]);
  const unfinished = isRunning
    ? "Racing…"
    : `Stopped after ${lanes.length} of ${settings.clients} answers`;
  return (
    <>
      <section
        class="card verdict"
        data-verdict={result?.verdict.name}
        aria-label="Verdict"
        tabIndex={-1}
        ref={summary}
      >
        <header>
          {result && <Badge name={result.verdict.name} />}
          <p>
            <code>{settings.strategy}</code> on {DATABASES[settings.database]} ·{" "}
            {conditions(settings)}
          </p>
          {result && (
            <SaveButton
              name={`${settings.scenario}-${settings.strategy}`}
              contents={() => record({ ...race, result })}
            />
          )}
        </header>
        <h2 aria-live="polite">{result?.verdict.headline ?? unfinished}</h2>
        {isRunning && (
          <Progress
            label="Requests answered"
            done={lanes.length}
            total={settings.clients}
            onStop={onStop}
          />
        )}
        {!isRunning && !result && (
          <p>There is no verdict, because the final state was not read back.</p>
        )}
        {result && <Evidence result={result} />}
      </section>
      {result?.pair && (
        <CloseUp
          pair={result.pair}
          scenario={SCENARIOS[settings.scenario]}
          originMs={periodOf(lanes.map(({ answer }) => answer)).startMs}
        >
          {!race.strategy.safe && (
            <button type="button" onClick={() => onRerun({ ...settings, strategy: SOUND_LOCK })}>
              Try it with a sound lock
            </button>
          )}
        </CloseUp>
      )}
      {lanes.length > 0 && <Timeline key={race.token} race={race} />}
    </>
  );
}

function Evidence({ result: { verdict, audit, figures } }: { result: Result }): VNode {
  return (
    <>
      {verdict.caveat && <p class="caveat">{verdict.caveat}</p>}
      <div class="evidence">
        <table class="checks">
          <thead>
            <tr>
              <td />
              <th scope="col">Expected</th>
              <th scope="col">Actual</th>
            </tr>
          </thead>
          <tbody>
            {audit.checks.map(({ label, expected, actual, holds }) => (
              <tr>
                <th scope="row">{label}</th>
                <td>{expected}</td>
                <td class={holds ? "held" : "broken"}>
                  {actual} <Icon name={holds ? "held" : "broken"} />
                  <span class="unseen">{holds ? "right" : "wrong"}</span>
                </td>
              </tr>
            ))}
          </tbody>
        </table>
        {audit.picture}
      </div>
      <dl class="figures">
        {METRICS.map(({ name, label, meaning, format }) => (
          <div title={meaning}>
            <dt>{label}</dt>
            <dd>{format(figures[name])}</dd>
          </div>
        ))}
      </dl>
    </>
  );
}
