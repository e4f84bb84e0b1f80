import type { VNode } from "preact";

import { rounded } from "../format.ts";
import { type Race, record } from "../race/race.ts";
import { SCENARIOS } from "../scenarios/index.ts";
import { DATABASES } from "../settings.ts";
import { Badge, conditions, Progress, SaveButton } from "../views/parts.tsx";
import { Advice } from "./advice.tsx";
import { Chart } from "./chart.tsx";
import { type Comparison, type Entry, METRICS, ranking } from "./compare.ts";

interface Props {
  comparison: Comparison;
  isRunning: boolean;
  onShow(race: Race): void;
  onStop(): void;
}

export function ComparisonView({ comparison, isRunning, onShow, onStop }: Props): VNode {
  const { settings, entries } = comparison;
  const races = entries.flatMap(({ race }) => (race ? [race] : []));
  const next = entries.find(({ race, excuse }) => !race && !excuse);
  const done = entries.filter(({ race, excuse }) => race ?? excuse).length;
  const unfinished = isRunning
    ? `Racing ${next?.strategy.name}…`
    : `Stopped after ${done} of ${entries.length} strategies`;
  return (
    <section class="card comparison" aria-label="Comparison" aria-busy={isRunning}>
      <header>
        <p>
          {SCENARIOS[settings.scenario].label} · {conditions(settings)}
        </p>
        {!isRunning && (
          <SaveButton name={`${settings.scenario}-comparison`} contents={() => races.map(record)} />
        )}
      </header>
      <h2 aria-live="polite">{next ? unfinished : conclusion(entries)}</h2>
      {isRunning && (
        <Progress label="Strategies compared" done={done} total={entries.length} onStop={onStop} />
      )}
      {!next && <Advice ranked={ranking(entries)} />}
      {races.length > 0 && <Chart races={races} />}
      <div class="scroller" role="region" aria-label="Every strategy's figures" tabIndex={0}>
        <table>
          <thead>
            <tr>
              <th scope="col">Strategy</th>
              <th scope="col">Correctness</th>
              <th scope="col">Database</th>
              {[...METRICS.map(({ label }) => label), "Failed"].map((label) => (
                <th scope="col" class="number">
                  {label}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {entries.map((entry) => (
              <Row entry={entry} onShow={onShow} />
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

function conclusion(entries: Entry[]): string {
  const [best] = ranking(entries);
  if (!best) return "No safe strategy answered every request";
  const speed = rounded(best.result.figures.throughput);
  return `${best.settings.strategy} was the fastest safe strategy, at ${speed} requests a second`;
}

function Row({ entry, onShow }: { entry: Entry; onShow: Props["onShow"] }): VNode {
  const { strategy, race, excuse } = entry;
  if (!race) {
    return (
      <tr class="absent">
        <th scope="row">{strategy.name}</th>
        <td colSpan={METRICS.length + 3}>{excuse ?? "Not raced yet."}</td>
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
      <td>{DATABASES[race.settings.database]}</td>
      {METRICS.map(({ name, format }) => (
        <td class="number">{format(figures[name])}</td>
      ))}
      <td class="number">{figures.failed}</td>
    </tr>
  );
}
