import { Failure } from "../api/http.ts";
import type { Strategy } from "../api/types.ts";
import { duration, rounded, whole } from "../format.ts";
import type { Figures } from "../race/figures.ts";
import { type FinishedRace, isSound, runRace } from "../race/race.ts";
import { type Settings, whyUnavailable } from "../settings.ts";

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

export interface Metric {
  name: keyof Figures;
  label: string;
  meaning: string;
  format(value: number): string;
}

export const THROUGHPUT: Metric = {
  name: "throughput",
  label: "Throughput",
  meaning: "Requests accepted or refused in a second. More is better.",
  format: (value) => `${rounded(value)}/s`,
};

export const METRICS: Metric[] = [
  THROUGHPUT,
  {
    name: "p50_ms",
    label: "p50",
    meaning: "Half of the requests took no longer than this.",
    format: duration,
  },
  {
    name: "p99_ms",
    label: "p99",
    meaning: "99 in 100 requests took no longer than this.",
    format: duration,
  },
  {
    name: "retries",
    label: "Retries",
    meaning: "How often a request had to load and decide again.",
    format: whole,
  },
  {
    name: "store_calls",
    label: "Store calls",
    meaning: "Calls to Redis, Durable Objects or the lease table, for each request.",
    format: rounded,
  },
];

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

/** The safe strategies that held and answered everyone, fastest first. */
export function ranking(entries: Entry[]): FinishedRace[] {
  return entries
    .flatMap(({ race }) => race ?? [])
    .filter((race) => isSound(race) && race.result.figures.failed === 0)
    .toSorted((a, b) => b.result.figures.throughput - a.result.figures.throughput);
}
