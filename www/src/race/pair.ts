// Picks the two requests that best show why a race went as it did, and tells their story.

import type { Step } from "../api/types.ts";
import { times } from "../format.ts";
import { isDeadlocked, type Lane, last, retries } from "../lane.ts";
import type { Scenario } from "../scenarios/scenario.ts";

export interface Pair {
  kind: "collision" | "deadlock" | "turns" | "batch";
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
  const follows = (a: Lane, b: Lane): boolean => a.outcome === "accepted" && scenario.saw(b, a);
  const batched = firstPair(lanes, (a, b) => follows(a, b) && shareBatch(a, b));
  if (batched) return { kind: "batch", lanes: batched, story: batch(batched, scenario) };
  const orderly = firstPair(
    lanes,
    (a, b) => follows(a, b) && timeOf(a, "commit", "start_ms") <= timeOf(b, "load", "end_ms"),
  );
  return orderly && { kind: "turns", lanes: orderly, story: turns(orderly, scenario) };
}

/** NaN if it never took the step, so that no comparison holds. */
function timeOf(lane: Lane, step: Step, edge: "start_ms" | "end_ms"): number {
  return last(lane, step)?.[edge] ?? NaN;
}

/** A lane loads one batch at a time. */
function shareBatch(a: Lane, b: Lane): boolean {
  const startTogether = timeOf(a, "load", "start_ms") === timeOf(b, "load", "start_ms");
  return startTogether && (a.trace?.batch_size ?? 1) > 1;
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

function batch([first, second]: [Lane, Lane], scenario: Scenario): string {
  const [a, b] = [`#${first.client}`, `#${second.client}`];
  return (
    `${a} and ${b} were in one batch of ${second.trace?.batch_size}, which loaded once, decided them in turn and committed once. ` +
    `So ${b} saw ${scenario.reading(second)} after ${a}, and ${result(second, scenario)}.`
  );
}

function turns([first, second]: [Lane, Lane], scenario: Scenario): string {
  const [a, b] = [`#${first.client}`, `#${second.client}`];
  const sequel = `So ${b} read ${scenario.reading(second)}, and ${result(second, scenario)}.`;
  if (retries(second) > 0) {
    return `The version check refused the commit of ${b} ${times(retries(second))}, and its last load saw what ${a} had committed. ${sequel}`;
  }
  return timeOf(first, "commit", "end_ms") <= timeOf(second, "load", "start_ms")
    ? `${b} did not load until ${a} had committed. ${sequel}`
    : `The load of ${b} reached the database just after the commit of ${a}. ${sequel}`;
}

function result(lane: Lane, { writing }: Scenario): string {
  if (lane.outcome === "accepted") return `wrote ${writing(lane)}`;
  return lane.outcome === "refused" ? "was turned away" : "then failed";
}
