import type { VNode } from "preact";

import { rounded } from "../format.ts";
import { METRICS, THROUGHPUT } from "../race/figures.ts";
import type { FinishedRace, Race } from "../race/race.ts";
import { SCENARIOS } from "../scenarios/index.ts";
import { databaseFor, DATABASES } from "../settings.ts";
import { Badge, conditions, Progress, SaveButton } from "../views/parts.tsx";
import { Advice } from "./advice.tsx";
import { Chart } from "./chart.tsx";
import {
  type Comparison,
  comparisonRecord,
  type Entry,
  isFlawless,
  nextEntry,
  racesOf,
  rank,
  STOPPED,
} from "./compare.ts";

interface Props {
  comparison: Comparison;
  isRunning: boolean;
  onShow(race: Race): void;
  onStop(): void;
}

export function ComparisonView({ comparison, isRunning, onShow, onStop }: Props): VNode {
  const { settings, entries } = comparison;
  const races = racesOf(entries);
  const ranked = rank(races.filter(isFlawless), THROUGHPUT);
  const next = nextEntry(entries);
  const total = entries.filter(({ excuse }) => !excuse).length;
  const unfinished = isRunning
    ? `Racing ${next?.strategy.name}…`
    : `Stopped after ${races.length} of ${total} strategies`;
  return (
    <section class="card comparison" aria-label="Comparison" aria-busy={isRunning}>
      <header>
        <p>
          {SCENARIOS[settings.scenario].label} on {databases(comparison)} · {conditions(settings)}
        </p>
        {!isRunning && (
          <SaveButton
            name={`${settings.scenario}-comparison${next ? "-partial" : ""}`}
            contents={() => comparisonRecord(comparison)}
          />
        )}
      </header>
      <h2 aria-live="polite">{next ? unfinished : conclusion(ranked)}</h2>
      {isRunning && (
        <Progress label="Strategies compared" done={races.length} total={total} onStop={onStop} />
      )}
      {!next && <Advice ranked={ranked} />}
      {next && !isRunning && <p class="caveat">This is partial, so it names no winner.</p>}
      {races.length > 0 && <Chart races={races} />}
      <div class="scroller" role="region" aria-label="Every strategy's figures" tabIndex={0}>
        <table>
          <thead>
            <tr>
              <th scope="col">Strategy</th>
              <th scope="col">Correctness</th>
              {["Failed", ...METRICS.map(({ label }) => label)].map((label) => (
                <th scope="col" class="number">
                  {label}
                </th>
              ))}
              <th scope="col" class="number">
                Database
              </th>
            </tr>
          </thead>
          <tbody>
            {entries.map((entry) => (
              <Row entry={entry} isRunning={isRunning} onShow={onShow} />
            ))}
          </tbody>
        </table>
      </div>
      <p class="method">
        Choose a strategy's name to see its race. Each has one, in a sandbox of its own. The Worker
        starts all {settings.clients} requests at once and times them itself, so the browser's limit
        of six connections plays no part. The figures are this server's, at this moment: repeat them
        where you will deploy.
      </p>
    </section>
  );
}

/** The chosen one, and any other that a strategy had to take. */
function databases({ settings, entries }: Comparison): string {
  const used = entries.map(({ strategy }) => databaseFor(strategy, settings.database));
  const others = Array.from(new Set(used)).filter((database) => database !== settings.database);
  const names = others.map((database) => DATABASES[database]).join(" or ");
  return DATABASES[settings.database] + (names && `, or ${names} where a strategy needs it`);
}

function conclusion([best]: FinishedRace[]): string {
  if (!best) return "No safe strategy answered every request";
  const speed = rounded(best.result.figures.throughput);
  return `${best.settings.strategy} was the fastest safe strategy, at ${speed} requests a second`;
}

function Row({
  entry,
  isRunning,
  onShow,
}: { entry: Entry } & Pick<Props, "isRunning" | "onShow">): VNode {
  const { strategy, race, excuse } = entry;
  if (!race) {
    return (
      <tr class="absent">
        <th scope="row">{strategy.name}</th>
        <td colSpan={METRICS.length + 3}>{excuse ?? (isRunning ? "Not raced yet." : STOPPED)}</td>
      </tr>
    );
  }
  const { verdict, figures } = race.result;
  return (
    <tr>
      <th scope="row">
        <button type="button" class="link" title={strategy.summary} onClick={() => onShow(race)}>
          {strategy.name}
        </button>
      </th>
      <td>
        <Badge name={verdict.name} />
        {verdict.name === "held" && !strategy.safe && <small> this time</small>}
      </td>
      <td class={figures.failed > 0 ? "number failures" : "number"}>{figures.failed}</td>
      {METRICS.map(({ name, format }) => (
        <td class="number">{format(figures[name])}</td>
      ))}
      <td class="number">{DATABASES[race.settings.database]}</td>
    </tr>
  );
}
