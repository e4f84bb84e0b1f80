import type { VNode } from "preact";

import { rounded } from "../format.ts";
import type { FinishedRace } from "../race/race.ts";

/** What to deploy, going by `ranked`: the races of the safe strategies, fastest first. */
export function Advice({ ranked }: { ranked: FinishedRace[] }): VNode {
  const [best] = ranked;
  if (!best)
    return <p>The Failed column says how many did not get through. Try a longer wait limit.</p>;
  const { strategy, settings } = best;
  const simplest = ranked.find((race) => race.strategy.needs === "nothing");
  return (
    <p>
      {strategy.summary} It needs {best === simplest ? "no other service" : strategy.needs}. To
      deploy it, set <code>STRATEGY={strategy.name}</code> and{" "}
      <code>DATABASE={settings.database}</code>.
      {strategy.name === "redis-lua" && " Its “sold out” may be up to a second old."}
      {simplest && simplest !== best && (
        <>
          {" "}
          The fastest that needs no other service was <code>{simplest.strategy.name}</code>, at{" "}
          {rounded(simplest.result.figures.throughput)}.
        </>
      )}
    </p>
  );
}
