import type { VNode } from "preact";
import { useEffect, useRef } from "preact/hooks";

import { count, whole } from "../format.ts";
import { periodOf } from "../lane.ts";
import { METRICS } from "../race/figures.ts";
import { type Race, record, type Result } from "../race/race.ts";
import { SCENARIOS } from "../scenarios/index.ts";
import { DATABASES, type Settings } from "../settings.ts";
import { CloseUp } from "./close-up.tsx";
import { Evidence } from "./evidence.tsx";
import { Badge, conditions, Progress, SaveButton } from "./parts.tsx";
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
    if (takesFocus || document.activeElement === document.body) {
      summary.current?.focus({ preventScroll: true });
    }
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
        {result && <Findings result={result} settings={settings} />}
      </section>
      {result?.pair && (
        <CloseUp
          pair={result.pair}
          scenario={SCENARIOS[settings.scenario]}
          originMs={periodOf(lanes.map(({ answer }) => answer)).startMs}
          namesKey={result.audit.keys.length > 1}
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

function Findings({ result, settings }: { result: Result; settings: Settings }): VNode {
  const { verdict, audit, figures } = result;
  const endings = Object.entries(verdict.endings).map(([word, total]) => `${whole(total)} ${word}`);
  return (
    <>
      <p class="endings">
        {count(settings.clients, "request")}: {endings.join(", ")}.
      </p>
      {verdict.caveat && <p class="caveat">{verdict.caveat}</p>}
      <Evidence audit={audit} scenario={SCENARIOS[settings.scenario]} />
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
