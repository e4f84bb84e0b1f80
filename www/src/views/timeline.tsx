import type { VNode } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";

import { count } from "../format.ts";
import { ending, inOrder, type Lane, periodOf, retries } from "../lane.ts";
import type { Race } from "../race/race.ts";
import { keysOf, SCENARIOS } from "../scenarios/index.ts";
import { Inspector } from "./inspector.tsx";
import { Axis, StepLegend, Track } from "./track.tsx";

/** With more lanes than this the list scrolls, under an overview of them all. */
const MOST_UNSCROLLED = 40;

export function Timeline({ race }: { race: Race }): VNode {
  const lanes = useMemo(() => inOrder(race.lanes), [race.lanes]);
  const period = periodOf(lanes.map(({ answer }) => answer));
  const tracks = useMemo(
    () => lanes.map((lane) => <Track rows={[lane.spans]} period={period} />),
    [lanes],
  );
  const overview = useMemo(
    () => <Track rows={lanes.map(({ spans }) => spans)} period={period} />,
    [lanes],
  );
  const pair = race.result?.pair;
  const culprits: Lane[] =
    pair?.kind === "collision" || pair?.kind === "deadlock" ? pair.lanes : [];
  const [chosen, setChosen] = useState<Lane>();
  const selected = chosen ?? pair?.lanes[1] ?? lanes[0];
  const list = useRef<HTMLDivElement>(null);
  const dock = useRef<HTMLDivElement>(null);

  useLayoutEffect(() => {
    const row = list.current?.querySelector("[aria-selected=true]");
    if (chosen && row && dock.current) showBoth(row, dock.current);
  }, [chosen]);

  function select(index: number): void {
    setChosen(lanes[Math.max(0, Math.min(lanes.length - 1, index))]);
  }

  function onKeyDown(event: KeyboardEvent): void {
    const moves = {
      ArrowUp: -1,
      ArrowDown: 1,
      PageUp: -10,
      PageDown: 10,
      Home: -Infinity,
      End: Infinity,
    };
    if (!selected || !(event.key in moves)) return;
    event.preventDefault();
    select(lanes.indexOf(selected) + moves[event.key as keyof typeof moves]);
  }

  const isLong = race.settings.clients > MOST_UNSCROLLED;
  const isSpread = keysOf(race.settings).length > 1;
  return (
    <section
      class={`card timeline ${isLong ? "long" : ""} ${isSpread ? "spread" : ""}`}
      aria-labelledby="timeline"
    >
      <header>
        <h2 id="timeline">{count(lanes.length, "request")} on one clock</h2>
        <StepLegend />
      </header>
      {isLong && (
        <div class="lane overview" aria-hidden="true">
          <span class="caption">all {lanes.length}</span>
          <div
            onClick={(event) =>
              select(Math.floor((lanes.length * event.offsetY) / event.currentTarget.clientHeight))
            }
          >
            {overview}
          </div>
        </div>
      )}
      <div class="lane heading" aria-hidden="true">
        <span>{isSpread ? "client, key" : "client"}</span>
        <Axis period={period} originMs={period.startMs} />
        <span>read → wrote</span>
      </div>
      <div
        class="lanes"
        role="listbox"
        tabIndex={0}
        aria-label="Requests, in the order of their decisions"
        aria-activedescendant={`lane-${selected?.client}`}
        onKeyDown={onKeyDown}
        ref={list}
      >
        {lanes.map((lane, index) => (
          <div
            key={lane.client}
            id={`lane-${lane.client}`}
            class={`lane ${lane.outcome} ${culprits.includes(lane) ? "culprit" : ""}`}
            role="option"
            aria-selected={lane === selected}
            onClick={() => select(index)}
          >
            <span class="who">
              #{lane.client}{" "}
              <small>
                <span class="unseen">on instance </span>
                {lane.trace?.instance}
              </small>
              {isSpread && (
                <span class="key">
                  <bdi>{lane.key}</bdi>
                </span>
              )}
            </span>
            {tracks[index]}
            <span class="values">
              {lane.written ? SCENARIOS[race.settings.scenario].change(lane) : ending(lane)}
              {retries(lane) > 0 && <small title="retries"> ↻{retries(lane)}</small>}
              {culprits.includes(lane) && (
                <b class="flag">{pair?.kind === "deadlock" ? "first" : "collision"}</b>
              )}
            </span>
          </div>
        ))}
      </div>
      <div class={chosen ? "dock pinned" : "dock"} ref={dock}>
        {selected && <Inspector lane={selected} token={race.token} />}
      </div>
    </section>
  );
}

/** The inspector sticks to the bottom of the window, where it may cover the lane that it is about. */
function showBoth(row: Element, dock: Element): void {
  row.scrollIntoView({ block: "nearest" });
  const { top, bottom, height } = dock.getBoundingClientRect();
  const dockTop = bottom > innerHeight ? innerHeight - height : top;
  scrollBy(0, Math.max(0, row.getBoundingClientRect().bottom - dockTop));
}
