// Picks the two requests that best show why a race went as it did, and tells their story.

import { count } from "../format.ts";
import type { Scenario } from "../scenarios/scenario.ts";
import { type Lane, last, retries } from "./lane.ts";
import { isDeadlocked } from "./verdict.ts";

export interface Pair {
  kind: "collision" | "deadlock" | "turns";
  lanes: [Lane, Lane];
  /** Two sentences: what happened, and why. */
  story: string;
}

/** `lanes` are in the order of their decisions. */
export function findPair(lanes: Lane[], scenario: Scenario, strategy: string): Pair | undefined {
  const accepted = lanes.filter(({ outcome }) => outcome === "accepted");
  const collided = firstPair(accepted, scenario.collide);
  if (collided) {
    const story = `${collision(collided, scenario)} ${flaw(collided, strategy)}`;
    return { kind: "collision", lanes: collided, story };
  }
  const deadlocked = firstPair(
    lanes,
    (a, b) => (isDeadlocked(a) || isDeadlocked(b)) && bothLoaded(a, b),
  );
  if (deadlocked) return { kind: "deadlock", lanes: deadlocked, story: deadlock(deadlocked) };
  const orderly = firstPair(lanes, (a, b) => a.outcome === "accepted" && scenario.saw(b, a));
  return orderly && { kind: "turns", lanes: orderly, story: turns(orderly, scenario) };
}

function firstPair(lanes: Lane[], match: (a: Lane, b: Lane) => boolean): [Lane, Lane] | undefined {
  for (const [index, second] of lanes.entries()) {
    const first = lanes
      .slice(0, index)
      .find((lane) => lane.key === second.key && match(lane, second));
    if (first) return [first, second];
  }
  return undefined;
}

function bothLoaded(a: Lane, b: Lane): boolean {
  return Boolean(last(a, "load") && last(b, "load"));
}

function collision([first, second]: [Lane, Lane], { reading, damage }: Scenario): string {
  const [a, b] = [`#${first.client}`, `#${second.client}`];
  const reads =
    reading(first) === reading(second)
      ? `${a} and ${b} both read ${reading(first)}`
      : `${a} read ${reading(first)} and ${b} read ${reading(second)}`;
  return `${reads} before either had committed, ${damage}.`;
}

function flaw([first, second]: [Lane, Lane], strategy: string): string {
  switch (strategy) {
    case "none":
      return "Nothing made one wait for the other, and neither commit checked that what it had read was still true.";
    case "mutex":
      return `Each held a mutex, but a mutex lives in one instance's memory, and they ran on instances ${first.trace?.instance} and ${second.trace?.instance}.`;
    case "early-unlock":
      return "The lock was released before the commit, so the next holder read data that was about to change.";
    case "expired-lease":
      return "The lease ran out while its holder was still working, so the lock let another in, and nothing refused the late write.";
    default:
      return "This strategy should have kept them apart: please save the result and report it.";
  }
}

function deadlock([first, second]: [Lane, Lane]): string {
  const victim = isDeadlocked(first) ? first : second;
  return (
    `#${first.client} and #${second.client} each took a shared lock to read, and then needed every other reader to let go before it could write. ` +
    `None would, so the database broke the tie by rolling back #${victim.client}.`
  );
}

function turns([first, second]: [Lane, Lane], { reading, writing }: Scenario): string {
  const [a, b] = [`#${first.client}`, `#${second.client}`];
  const result = second.outcome === "accepted" ? `wrote ${writing(second)}` : "was turned away";
  const sequel = `So ${b} read ${reading(second)}, and ${result}.`;
  const batchSize = second.trace?.batch_size ?? 1;
  if (batchSize > 1) {
    return `${b} was decided after ${a}, in a batch of ${batchSize} that shared one commit. ${sequel}`;
  }
  if (retries(second) > 0) {
    const refusals = count(retries(second), "time");
    return `The version check refused the commit of ${b} ${refusals}, and it started again after ${a} had committed. ${sequel}`;
  }
  return `${b} did not load until ${a} had committed. ${sequel}`;
}
