import type { VNode } from "preact";
import { useState } from "preact/hooks";

import { percent } from "../format.ts";
import { METRICS, THROUGHPUT } from "../race/figures.ts";
import type { FinishedRace } from "../race/race.ts";
import { Choice, Icon } from "../views/parts.tsx";
import { isFlawless, rank } from "./compare.ts";

const LABELS = Object.fromEntries(METRICS.map(({ name, label }) => [name, label]));

/** One figure as bars: the best on top. */
export function Chart({ races }: { races: FinishedRace[] }): VNode {
  const [chosen, setChosen] = useState<string>(THROUGHPUT.name);
  const metric = METRICS.find(({ name }) => name === chosen) ?? THROUGHPUT;
  const bars = rank(races, metric).map((race) => ({
    strategy: race.strategy.name,
    verdict: race.result.verdict.name,
    fill: isFlawless(race) ? "taken" : "wrong",
    value: race.result.figures[metric.name],
    failed: race.result.figures.failed,
    clients: race.settings.clients,
  }));
  const finite = bars.map(({ value }) => value).filter(Number.isFinite);
  // The bar of a request that was never served is longer than any other.
  const most = (Math.max(0, ...finite) || 1) * (finite.length < bars.length ? 1.25 : 1);
  return (
    <figure class="chart">
      <figcaption>
        <Choice legend="Figure to chart" options={LABELS} value={chosen} onChange={setChosen} />
        <p>{metric.meaning} Hatched bars are unsafe, did not hold, or failed requests.</p>
      </figcaption>
      <ol>
        {bars.map(({ strategy, verdict, fill, value, failed, clients }) => (
          <li key={strategy}>
            <span class="name">
              {strategy} <Icon name={verdict} />
              <span class="unseen">{verdict}</span>
            </span>
            <span class="bar">
              <i class={fill} style={{ width: percent(Math.min(value, most), most) }} />
              <span>
                {value < Infinity && metric.format(value)}
                {failed > 0 && <b class="failures">{`${failed} of ${clients} failed`}</b>}
              </span>
            </span>
          </li>
        ))}
      </ol>
    </figure>
  );
}
