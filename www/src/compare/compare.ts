import { Failure } from "../api/http.ts";
import type { Strategy } from "../api/types.ts";
import { type Metric, THROUGHPUT } from "../race/figures.ts";
import { type FinishedRace, isSound, record, runRace } from "../race/race.ts";
import { type Settings, whyUnavailable } from "../settings.ts";

export const STOPPED = "The comparison was stopped before this.";

/** A strategy's race, or the reason that it has none. It has neither before its turn. */
export interface Entry {
  strategy: Strategy;
  race?: FinishedRace;
  excuse?: string | undefined;
}

export interface Comparison {
  settings: Settings;
  entries: Entry[];
}

/** Races the strategies one after another, so that none slows down another. */
export async function compare(
  settings: Settings,
  strategies: Strategy[],
  signal: AbortSignal,
  onProgress: (comparison: Comparison) => void,
): Promise<void> {
  let entries: Entry[] = strategies.map((strategy) => ({
    strategy,
    excuse: whyUnavailable(strategy),
  }));
  onProgress({ settings, entries });
  await warmUp(settings, strategies, signal);
  for (const [index, { strategy, excuse }] of entries.entries()) {
    if (excuse) continue;
    const outcome = await runRace(strategy, settings, signal).then(
      (race) => ({ race }),
      (error: unknown) => {
        // One back end that is down need not end the comparison of the others.
        if (error instanceof Failure && error.status === 503) return { excuse: error.message };
        throw error;
      },
    );
    entries = entries.with(index, { strategy, ...outcome });
    onProgress({ settings, entries });
  }
}

/** Otherwise the first strategy would pay for starting the instances. */
async function warmUp(
  settings: Settings,
  strategies: Strategy[],
  signal: AbortSignal,
): Promise<void> {
  const none = strategies.find(({ name }) => name === "none");
  if (none) await runRace(none, { ...settings, database: "d1", clients: 4, work_ms: 0 }, signal);
}

export function racesOf(entries: Entry[]): FinishedRace[] {
  return entries.flatMap(({ race }) => race ?? []);
}

/** The entry whose turn it is, or was when the comparison was stopped. */
export function nextEntry(entries: Entry[]): Entry | undefined {
  return entries.find(({ race, excuse }) => !race && !excuse);
}

/** Whether it is safe, held and served everyone. */
export function isFlawless(race: FinishedRace): boolean {
  return isSound(race) && race.result.figures.failed === 0;
}

/** The best first. Giving up is quick and cheap, so failures count before any figure does. */
export function rank(races: FinishedRace[], metric: Metric): FinishedRace[] {
  const direction = metric === THROUGHPUT ? -1 : 1;
  return races.toSorted(
    (a, b) =>
      Number(isSound(b)) - Number(isSound(a)) ||
      a.result.figures.failed - b.result.figures.failed ||
      direction * (a.result.figures[metric.name] - b.result.figures[metric.name]),
  );
}

/** What "Save as JSON" keeps of a comparison. */
export function comparisonRecord({ entries }: Comparison): object {
  const absent = entries.filter(({ race }) => !race);
  return {
    complete: !nextEntry(entries),
    not_raced: Object.fromEntries(
      absent.map(({ strategy, excuse = STOPPED }) => [strategy.name, excuse]),
    ),
    races: racesOf(entries).map(record),
  };
}
