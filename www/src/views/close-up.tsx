import type { ComponentChildren, VNode } from "preact";

import { percent } from "../format.ts";
import { ending, type Lane, last, type Period, periodOf } from "../lane.ts";
import type { Pair } from "../race/pair.ts";
import type { Scenario } from "../scenarios/scenario.ts";
import { Axis, Track } from "./track.tsx";

const TITLES: Record<Pair["kind"], string> = {
  collision: "The first collision",
  deadlock: "The first deadlock",
  turns: "How they were kept apart",
  batch: "How they were kept apart",
};

interface Props {
  pair: Pair;
  scenario: Scenario;
  originMs: number;
  namesKey: boolean;
  children: ComponentChildren;
}

/** Two requests, enlarged, with what each read and wrote at the moment that it did. */
export function CloseUp({ pair, scenario, originMs, namesKey, children }: Props): VNode {
  const [first, second] = pair.lanes;
  const action = pair.lanes.flatMap(({ spans }) => spans.filter(({ name }) => name !== "wait"));
  const { startMs, lengthMs } = periodOf(action);
  const leadMs = Math.min(startMs - originMs, Math.round(lengthMs / 10));
  const period = { startMs: startMs - leadMs, lengthMs: lengthMs + leadMs };
  return (
    <section class={`card close-up ${pair.kind}`} aria-labelledby="close-up">
      <div>
        <h2 id="close-up">
          {TITLES[pair.kind]}
          {namesKey && (
            <>
              , on <bdi>{first.key}</bdi>
            </>
          )}
        </h2>
        <p>{pair.story}</p>
        {children}
      </div>
      <div class="pair">
        <Enlarged lane={first} scenario={scenario} period={period} />
        <Enlarged
          lane={second}
          scenario={scenario}
          period={period}
          giver={pair.kind === "batch" ? first : undefined}
        />
        <Axis period={period} originMs={originMs} />
      </div>
    </section>
  );
}

function Enlarged({
  lane,
  scenario,
  period,
  giver,
}: {
  lane: Lane;
  scenario: Scenario;
  period: Period;
  /** The request before it in its batch, whose decision it started from. */
  giver?: Lane | undefined;
}): VNode {
  const note = (kind: string, atMs: number, text: string): VNode => {
    const elapsedMs = Math.min(atMs - period.startMs, period.lengthMs);
    const isLate = elapsedMs > period.lengthMs / 2;
    const style = isLate
      ? { right: percent(period.lengthMs - elapsedMs, period.lengthMs) }
      : { left: percent(elapsedMs, period.lengthMs) };
    return (
      <span class={`note ${kind} ${isLate ? "late" : "early"}`} style={style}>
        {text}
      </span>
    );
  };
  const load = last(lane, "load");
  const end = last(lane, "commit") ?? last(lane, "work") ?? load;
  const readMs = giver && last(lane, "work")?.start_ms;
  const value = scenario.reading(lane);
  const reading = giver ? `saw ${value} after #${giver.client}` : `read ${value}`;
  const result = lane.outcome === "accepted" ? `wrote ${scenario.writing(lane)}` : ending(lane);
  return (
    <>
      <p class="who">
        <b>#{lane.client}</b> on {lane.trace?.instance}
      </p>
      <div class="enlarged">
        {load && lane.read && note("read", readMs ?? load.end_ms, reading)}
        <Track rows={[lane.spans]} period={period} />
        {end && note("result", end.end_ms, result)}
      </div>
    </>
  );
}
