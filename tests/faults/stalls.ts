// How long a key stays locked once a fault is over.
import type { Trace } from "./send.ts";
import type { Site } from "./stack.ts";

/** From the end of a fault until a write that was sent then has had its turn, in epoch time. */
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
  readonly #sharesLocks: boolean;

  /** Unless the sites share their locks, a turn at one says nothing about the other. */
  constructor(sharesLocks: boolean) {
    this.#sharesLocks = sharesLocks;
  }

  /** A write that loads or works has its keys. */
  noteTurns(site: Site, { spans, values }: Trace): void {
    for (const { name, start_ms } of spans) {
      if (name !== "load" && name !== "work") continue;
      for (const { key } of values) this.#turns.push({ key, site, atMs: start_ms });
    }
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
