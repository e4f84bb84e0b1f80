// What every lock is asked to do, and how the record of it is judged.
import { setTimeout as sleep } from "node:timers/promises";

import { range } from "../lib/stats.ts";

/** Each client takes a lock, works and releases, at least once and until `durationMs` is over. */
export interface Workload {
  clients: number;
  /** Client `i` takes the name `prefix + i % names`. */
  prefix: string;
  names: number;
  workMs: number;
  /** The clients start evenly over this time. */
  rampMs: number;
  durationMs: number;
}

/** One turn with a lock, in milliseconds since the run began. */
export interface Section {
  name: string;
  askedMs: number;
  enteredMs: number;
  leftMs: number;
  releasedMs: number;
}

export type WithLock = (name: string, work: () => Promise<void>) => Promise<unknown>;

/** Runs the workload in this process. `RedissonPeer.java` does the same in its own. */
export async function drive(
  workload: Workload,
  client: (index: number) => WithLock,
): Promise<Section[]> {
  const { clients, prefix, names, workMs, rampMs, durationMs } = workload;
  const sections: Section[] = [];
  const start = performance.now();
  const now = (): number => performance.now() - start;
  const repeat = async (index: number): Promise<void> => {
    const [name, withLock] = [prefix + (index % names), client(index)];
    if (rampMs > 0) await sleep((rampMs * index) / clients);
    do {
      const section = { name, askedMs: now(), enteredMs: NaN, leftMs: NaN };
      await withLock(name, async () => {
        section.enteredMs = now();
        if (workMs > 0) await sleep(workMs);
        section.leftMs = now();
      });
      sections.push({ ...section, releasedMs: now() });
    } while (now() < durationMs);
  };
  await Promise.all(range(clients).map(repeat));
  return sections;
}

/** Throws unless every section ran, and ran alone under its name. */
export function checkExclusion(sections: readonly Section[]): void {
  const freeAtMs = new Map<string, number>();
  for (const { name, enteredMs, leftMs } of sections.toSorted(byEntry)) {
    if (Number.isNaN(leftMs)) throw new Error(`a section under ${name} never ran`);
    if (enteredMs < (freeAtMs.get(name) ?? 0)) {
      throw new Error(`${name} had two holders at ${enteredMs.toFixed(1)} ms`);
    }
    freeAtMs.set(name, leftMs);
  }
}

/** Sections a second, over the time in which every client was taking part. */
export function sustainedRate(sections: readonly Section[], workload: Workload): number {
  const entries = sections
    .toSorted(byEntry)
    .map((section) => section.enteredMs)
    .filter((ms) => ms >= workload.rampMs && ms <= workload.durationMs);
  // From one turn to the same turn of a later cycle, so that no part of a cycle is counted.
  const count = Math.floor((entries.length - 1) / workload.names) * workload.names;
  const [first, last] = [entries[0], entries[count]];
  if (count < 1 || first === undefined || last === undefined) {
    return (entries.length * 1000) / (workload.durationMs - workload.rampMs);
  }
  return (count * 1000) / (last - first);
}

function byEntry(a: Section, b: Section): number {
  return a.enteredMs - b.enteredMs;
}
