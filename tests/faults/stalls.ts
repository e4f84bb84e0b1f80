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

interface Turn {
  keys: string[];
  site: Site;
  atMs: number;
}

export class Stalls {
  readonly #turns: Turn[] = [];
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
    this.#turns.push({ keys: this.#keys.filter((key) => bytes.includes(key)), site, atMs });
  }

  noteWatch(watch: Watch): void {
    this.#watches.push(watch);
  }

  measure(): Stall[] {
    return this.#watches.map((watch) => {
      const { fault, key } = watch;
      return { fault, key, ms: this.#longestGapMs(watch) };
    });
  }

  #longestGapMs({ key, site, fromMs, toMs }: Watch): number {
    const turns = this.#turns
      .filter((turn) => this.#sharesLocks || turn.site === site)
      .filter(({ atMs }) => fromMs < atMs && atMs < toMs);
    let [longestMs, nextMs, nextWritersKeys] = [0, toMs, [key]];
    // The next writer may have held this key while it waited for another. That is not stuck, for
    // as long as the other is seen to change hands.
    for (const { keys, atMs } of turns.toReversed()) {
      if (!keys.some((used) => nextWritersKeys.includes(used))) continue;
      [longestMs, nextMs] = [Math.max(longestMs, nextMs - atMs), atMs];
      if (keys.includes(key)) nextWritersKeys = keys;
    }
    return Math.max(longestMs, nextMs - fromMs);
  }
}
