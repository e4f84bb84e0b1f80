// The workload of the throughput tables: buyers who each take one unit after another.
import { randomUUID } from "node:crypto";

import type { Figures } from "../lib/rounds.ts";
import { percentile, range } from "../lib/stats.ts";
import { Caller, expectStatus } from "./caller.ts";
import type { Shop } from "./shops.ts";

const BUYERS = 50;
const RUN_MS = 1500;
const WARM_UP_MS = 3000;
const PLENTY = 1_000_000_000;

/** The SKUs `prefix + 0` and up, which buyers take in turn. */
export interface Shelf {
  shop: Shop;
  prefix: string;
  skus: number;
  visits: number;
}

export async function fillShelf(shop: Shop, skus: number): Promise<Shelf> {
  const prefix = `${randomUUID().slice(0, 8)}-`;
  const names = range(skus).map((index) => prefix + index);
  await shop.restock(names, PLENTY);
  return { shop, prefix, skus, visits: 0 };
}

/** Gives V8 time to optimise the Worker. */
export async function warmUp(shop: Shop): Promise<void> {
  await sell(await fillShelf(shop, 10), WARM_UP_MS, 10);
}

export interface Sales {
  sold: number;
  figures: Figures;
}

/** Sells for `durationMs`, waits for the last buyer, and checks the stock against the replies. */
export async function sell(shelf: Shelf, durationMs = RUN_MS, buyers = BUYERS): Promise<Sales> {
  const { shop, prefix, skus } = shelf;
  const before = await shop.count(prefix);
  const [soldAtMs, latencies]: [number[], number[]] = [[], []];
  const start = performance.now();
  const buy = async (caller: Caller): Promise<void> => {
    while (performance.now() - start < durationMs) {
      const path = `/v1/stock/${prefix}${shelf.visits++ % skus}/decrease`;
      const reply = await caller.post(path, { quantity: 1 }, randomUUID());
      const isBusy = reply.status === 503 && JSON.parse(reply.text).code === "busy";
      if (!isBusy) expectStatus(reply, 200);
      if (!isBusy) soldAtMs.push(performance.now() - start);
      latencies.push(reply.tookMs);
    }
  };
  await Caller.with(shop.url, (caller) => Promise.all(range(buyers).map(() => buy(caller))));

  const [sold, gone] = [soldAtMs.length, before - (await shop.count(prefix))];
  if (gone !== sold) throw new Error(`${sold} were sold, but the stock fell by ${gone}`);
  const busy = latencies.length - sold;
  // The better of two rates, so that neither a slow start nor a long tail counts as throughput.
  const inTime = soldAtMs.filter((ms) => ms <= durationMs).length / durationMs;
  const figures = {
    perSecond: 1000 * Math.max(inTime, sold / percentile(soldAtMs, 1)),
    p50Ms: percentile(latencies, 0.5),
    p99Ms: percentile(latencies, 0.99),
    busyPercent: (100 * busy) / latencies.length,
  };
  return { sold, figures };
}
