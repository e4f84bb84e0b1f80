// How long a key stays locked once a fault is over.
import type { Site } from "./stack.ts";

/** From the end of a fault until a write that was sent then has had its turn. */
export interface Watch {
  fault: string;
  key: string;
  site: Site;
  fromMs: number;
  toMs: number;
}

export interface Stall {
  fault: string;
  key: string;
  ms: number;
}

export class Stalls {
  readonly #turns: { key: string; site: Site; atMs: number }[] = [];
  readonly #watches: Watch[] = [];
  readonly #keys: string[];
  readonly #sharesLocks: boolean;

  /** Unless the sites share their locks, a turn at one says nothing about the other. */
  constructor(keys: string[], sharesLocks: boolean) {
    this.#keys = keys;
    this.#sharesLocks = sharesLocks;
  }

  /** A write is seen to have its keys when it sends its load or its commit to the database. */
  noteRequest(site: Site, bytes: Buffer, atMs: number): void {
    if (!bytes.includes("idempotency_records")) return;
    for (const key of this.#keys) if (bytes.includes(key)) this.#turns.push({ key, site, atMs });
  }

  noteWatch(watch: Watch): void {
    this.#watches.push(watch);
  }

  /** For each watch, the longest time in which nobody was seen to get its key. */
  measure(): Stall[] {
    return this.#watches.map(({ fault, key, site, fromMs, toMs }) => {
      const turnsMs = this.#turns
        .filter((turn) => turn.key === key && (this.#sharesLocks || turn.site === site))
        .map(({ atMs }) => atMs)
        .filter((atMs) => fromMs < atMs && atMs < toMs)
        .sort((a, b) => a - b);
      const gapsMs = [...turnsMs, toMs].map((atMs, index) => atMs - (turnsMs[index - 1] ?? fromMs));
      return { fault, key, ms: Math.max(...gapsMs) };
    });
  }
}
