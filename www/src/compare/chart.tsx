import type { VNode } from "preact";
import { useState } from "preact/hooks";

import { percent } from "../format.ts";
import type { FinishedRace } from "../race/race.ts";
import { Choice, Icon } from "../views/parts.tsx";
import { METRICS, THROUGHPUT } from "./compare.ts";

const LABELS = Object.fromEntries(METRICS.map(({ name, label }) => [name, label]));

/** One figure as bars: those that held first, and the best of them on top. */
export function Chart({ races }: { races: FinishedRace[] }): VNode {
  const [chosen, setChosen] = useState<string>(THROUGHPUT.name);
  const metric = METRICS.find(({ name }) => name === chosen) ?? THROUGHPUT;
  const direction = metric === THROUGHPUT ? -1 : 1;
  const bars = races
    .map(({ settings, result }) => ({
      strategy: settings.strategy,
      verdict: result.verdict.name,
      value: result.figures[metric.name],
    }))
    .toSorted(
      (a, b) =>
        Number(b.verdict === "held") - Number(a.verdict === "held") ||
        direction * (a.value - b.value),
    );
  const most = Math.max(...bars.map(({ value }) => value));
  return (
    <figure class="chart">
      <figcaption>
        <Choice legend="Figure to chart" options={LABELS} value={chosen} onChange={setChosen} />
        <p>{metric.meaning}</p>
      </figcaption>
      <ol>
        {bars.map(({ strategy, verdict, value }) => (
          <li key={strategy}>
            <span class="name">
              {strategy} <Icon name={verdict} />
              <span class="unseen">{verdict}</span>
            </span>
            <span class="bar">
              <i
                class={verdict === "held" ? "taken" : "wrong"}
                style={{ width: percent(value, most) }}
              />
              <span>{metric.format(value)}</span>
            </span>
          </li>
        ))}
      </ol>
    </figure>
  );
}
