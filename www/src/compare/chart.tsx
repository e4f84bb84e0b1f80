import type { VNode } from "preact";
import { useState } from "preact/hooks";

import { percent } from "../format.ts";
import { type FinishedRace, isSound } from "../race/race.ts";
import { Choice, Icon } from "../views/parts.tsx";
import { METRICS, THROUGHPUT } from "./compare.ts";

const LABELS = Object.fromEntries(METRICS.map(({ name, label }) => [name, label]));

/** One figure as bars: the sound strategies first, and the best of them on top. */
export function Chart({ races }: { races: FinishedRace[] }): VNode {
  const [chosen, setChosen] = useState<string>(THROUGHPUT.name);
  const metric = METRICS.find(({ name }) => name === chosen) ?? THROUGHPUT;
  const direction = metric === THROUGHPUT ? -1 : 1;
  const bars = races
    .map((race) => ({
      strategy: race.strategy.name,
      verdict: race.result.verdict.name,
      sound: isSound(race),
      value: race.result.figures[metric.name],
    }))
    .toSorted((a, b) => Number(b.sound) - Number(a.sound) || direction * (a.value - b.value));
  const most = Math.max(...bars.map(({ value }) => value));
  return (
    <figure class="chart">
      <figcaption>
        <Choice legend="Figure to chart" options={LABELS} value={chosen} onChange={setChosen} />
        <p>{metric.meaning} Hatched bars are unsafe, or did not hold.</p>
      </figcaption>
      <ol>
        {bars.map(({ strategy, verdict, sound, value }) => (
          <li key={strategy}>
            <span class="name">
              {strategy} <Icon name={verdict} />
              <span class="unseen">{verdict}</span>
            </span>
            <span class="bar">
              <i class={sound ? "taken" : "wrong"} style={{ width: percent(value, most) }} />
              <span>{metric.format(value)}</span>
            </span>
          </li>
        ))}
      </ol>
    </figure>
  );
}
