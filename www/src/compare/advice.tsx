import type { VNode } from "preact";

import { THROUGHPUT } from "../race/figures.ts";
import type { FinishedRace } from "../race/race.ts";
import { deploymentOf, recipe } from "./deployment.ts";

/** What to deploy, going by `ranked`: the races of the safe strategies, fastest first. */
export function Advice({ ranked }: { ranked: FinishedRace[] }): VNode {
  const [best] = ranked;
  if (!best)
    return <p>The Failed column says how many did not get through. Try a longer wait limit.</p>;
  const { strategy, settings } = best;
  const deployment = deploymentOf(strategy, settings);
  const simplest = ranked.find(
    (race) => deploymentOf(race.strategy, race.settings).services.length === 0,
  );
  return (
    <>
      <p>
        {strategy.summary} As it ran here, it needs{" "}
        {deployment.services.join(" and ") || "no other service"}.
        {strategy.name === "redis-lua" && " Its “sold out” may be up to a second old."}
        {simplest && simplest !== best && (
          <>
            {" "}
            The fastest that needs no other service was <code>{simplest.strategy.name}</code>, at{" "}
            {THROUGHPUT.format(simplest.result.figures.throughput)}.
          </>
        )}
      </p>
      <pre class="recipe">{recipe(deployment)}</pre>
    </>
  );
}
