// A crowd of buyers on one SKU, on D1.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

import { startBackends } from "../../tests/support/index.ts";
import type { Findings, Keep } from "../lib/benchmark.ts";
import { compare, type Figures } from "../lib/rounds.ts";
import { percentile, range } from "../lib/stats.ts";
import { Caller, expectStatus, type Reply } from "./caller.ts";
import type { Choices } from "./choices.ts";
import { Meter } from "./meter.ts";
import { openShop, type Shop } from "./shops.ts";
import { workerSource } from "./source.ts";

const BUYERS = 10_000;
const AT_A_TIME = 500;
const HEAP_SAMPLE_MS = 100;

interface Terms {
  units: number;
  /** Clients that keep making and confirming three-line holds, with the sale's SKU among the lines. */
  holders: number;
}

const SCARCE: Terms = { units: 1000, holders: 0 };
/** The stock lasts almost to the end, so the holds meet commits and not only refusals. */
const WITH_HOLDS: Terms = { units: BUYERS, holders: 10 };

export async function flashSale(keep: Keep, { rounds }: Choices): Promise<Findings> {
  const { vars } = keep(await startBackends({ redis: 1 }));
  const open = async (strategy: string): Promise<(terms: Terms) => Promise<Figures>> => {
    const shop = await openShop(keep, strategy, { vars, prelude: workerSource("meter") });
    const meter = keep(await Meter.attach(shop.worker));
    return (terms) => watchingMemory(meter, sale(shop, terms));
  };
  const [batched, redisLua] = [await open("batched"), await open("redis-lua")];
  const subjects = [
    { name: "batched", run: () => batched(SCARCE) },
    { name: "redis-lua", run: () => redisLua(SCARCE) },
    { name: "batched, 10,000 units, with holds", run: () => batched(WITH_HOLDS) },
  ];
  const rows = await compare(subjects, rounds);
  const worst = (measure: (run: Figures) => number, strategy = ""): number => {
    const chosen = rows.filter(({ name }) => name.startsWith(strategy));
    return Math.max(...chosen.flatMap((row) => row.runs).map(measure));
  };
  return {
    tables: [{ title: "A flash sale on D1", rows }],
    targets: [
      {
        name: "5xx replies in a flash sale",
        value: worst((run) => run.failures ?? NaN),
        atMost: 0,
      },
      ...["batched", "redis-lua"].map((strategy) => ({
        name: `The isolate's peak in a flash sale under ${strategy}, MB`,
        value: worst(({ heapMb = NaN, wasmMb = NaN }) => heapMb + wasmMb, strategy),
        atMost: 64,
      })),
    ],
  };
}

/** It throws unless exactly the units in stock were sold. */
async function sale(shop: Shop, { units, holders }: Terms): Promise<Figures> {
  const id = randomUUID();
  const [before, sku, after] = [`${id}-a`, `${id}-m`, `${id}-z`];
  await shop.restock([before, sku, after], units);
  const lines = [before, sku, after].map((sku) => ({ sku, quantity: 1 }));
  const [purchases, holds]: [Reply[], Reply[]] = [[], []];
  let buyersLeft = BUYERS;
  const buy = async (caller: Caller): Promise<void> => {
    while (buyersLeft-- > 0) {
      purchases.push(await caller.post(`/v1/stock/${sku}/decrease`, { quantity: 1 }));
    }
  };
  const holdAndConfirm = async (caller: Caller): Promise<void> => {
    while (buyersLeft > 0) {
      const hold = expectStatus(await caller.post("/v1/holds", { lines }), 201, 409);
      holds.push(hold);
      if (hold.status !== 201) continue;
      expectStatus(await caller.post(`/v1/holds/${JSON.parse(hold.text).id}/confirm`, {}), 200);
    }
  };
  const start = performance.now();
  await Caller.with(shop.url, (caller) =>
    Promise.all([
      ...range(holders).map(() => holdAndConfirm(caller)),
      ...range(AT_A_TIME).map(() => buy(caller)),
    ]),
  );
  const seconds = (performance.now() - start) / 1000;

  const held = holds.filter(({ status }) => status === 201).length;
  const sold = held + purchases.filter(({ status }) => status === 200).length;
  const left = (await shop.levels(sku))[0]?.onHand;
  if (sold !== units || left !== 0) throw new Error(`${sold} were sold, and ${left} are left`);
  const answered = purchases.filter(({ status }) => status < 500);
  for (const reply of answered) expectStatus(reply, 200, 409);
  return {
    perSecond: BUYERS / seconds,
    p50Ms: latency(purchases, 0.5),
    p99Ms: latency(purchases, 0.99),
    sold,
    failures: BUYERS - answered.length,
    ...(holders > 0 && { holds: held, holdP99Ms: latency(holds, 0.99) }),
  };
}

function latency(replies: Reply[], fraction: number): number {
  return percentile(
    replies.map(({ tookMs }) => tookMs),
    fraction,
  );
}

async function watchingMemory(meter: Meter, running: Promise<Figures>): Promise<Figures> {
  let [peakBytes, figures]: [number, Figures | undefined] = [0, undefined];
  while (!figures) {
    figures = await Promise.race([running, sleep(HEAP_SAMPLE_MS, undefined)]);
    peakBytes = Math.max(peakBytes, await meter.heapBytes());
  }
  // Wasm memory never shrinks, so its last size is its peak.
  return { ...figures, heapMb: peakBytes / 1e6, wasmMb: (await meter.read()).wasmBytes / 1e6 };
}
