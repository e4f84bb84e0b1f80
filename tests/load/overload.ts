// Ten times the sales that a Worker sustains, sent on schedule whether or not the last are answered.
// The load is open-loop up to 10,000 connections. A busy processor reaches those, and then has them
// all kept full, so each case prints the rate that was sent.
//
//   node tests/load/overload.ts [TEXT]   every case, or those whose name contains TEXT
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

import { Caller, type Reply } from "../../bench/api/caller.ts";
import { type Database, openDatabase } from "../../bench/api/databases.ts";
import { collectingPrelude, Meter } from "../../bench/api/meter.ts";
import { Catalogue, PLENTY, SHAPES, toRequest } from "../../bench/api/shapes.ts";
import { openShop } from "../../bench/api/shops.ts";
import { Tally } from "../../bench/api/tally.ts";
import { type Keep, perform } from "../../bench/lib/benchmark.ts";
import { median, percentile } from "../../bench/lib/stats.ts";
import { times } from "../support/index.ts";

const FACTOR = 10;
const CLIENTS = 100;
const STEADY_MS = 5000;
/** Longer than a write waits, so that whatever can pile up has done so. */
const FLOOD_MS = 15_000;
const MOST_IN_FLIGHT = 10_000;
const MOST_MB = 64;
/** A tenth of a write's wait. */
const QUICK_MS = 1000;

interface Case {
  open(keep: Keep): Promise<Database | undefined>;
  /**
   * Locally one thread takes every request. If that is the limit, the surplus waits in its sockets,
   * where it is late or reset. The Worker cannot refuse what it has not been handed.
   */
  hasTimeToRefuse: boolean;
}

const cases: Record<string, Case> = {
  "a slow database": { open: slowPostgres, hasTimeToRefuse: true },
  "a busy processor": { open: async () => undefined, hasTimeToRefuse: false },
};

/** Takes 15 ms for each sale, however they are batched. */
async function slowPostgres(keep: Keep): Promise<Database> {
  const database = await openDatabase(keep, "postgres");
  await database.query(`
    CREATE FUNCTION pause() RETURNS trigger LANGUAGE plpgsql
      AS 'BEGIN PERFORM pg_sleep(0.015); RETURN NEW; END';
    CREATE TRIGGER slow_sales BEFORE INSERT ON movements
      FOR EACH ROW WHEN (NEW.reason = 'decrease') EXECUTE FUNCTION pause()`);
  return database;
}

/** Stands for the reply on a connection that was reset. Its sale may have been made. */
const RESET: Reply = { status: 0, code: "connection reset", text: "a reset", tookMs: NaN };

function asReset(error: NodeJS.ErrnoException): Reply {
  if (error.code === "ECONNRESET" || error.code === "EPIPE") return RESET;
  throw error;
}

type Sell = () => Promise<Reply>;

/** Sales a second, from clients who each wait for their reply. All must succeed. */
async function steadyRate(sell: Sell): Promise<number> {
  const start = performance.now();
  let sold = 0;
  await times(CLIENTS, async () => {
    while (performance.now() - start < STEADY_MS) {
      const { status, text } = await sell();
      assert.equal(status, 200, `a sale under steady load got ${text}`);
      sold += 1;
    }
  });
  return (1000 * sold) / (performance.now() - start);
}

/** Skips the sales that fall due while the most are in flight. */
async function flood(sell: Sell, perSecond: number): Promise<Reply[]> {
  const start = performance.now();
  const sales: Promise<Reply>[] = [];
  let [due, inFlight] = [0, 0];
  for (let elapsedMs = 0; elapsedMs < FLOOD_MS; elapsedMs = performance.now() - start) {
    for (; due < (perSecond * elapsedMs) / 1000; due += 1) {
      if (inFlight === MOST_IN_FLIGHT) continue;
      inFlight += 1;
      const sale = sell().finally(() => (inFlight -= 1));
      // Until all are awaited below, a failure would count as unhandled.
      sale.catch(() => {});
      sales.push(sale);
    }
    await sleep(5);
  }
  return Promise.all(sales);
}

async function watchingMemory<T>(meter: Meter, running: Promise<T>): Promise<[T, number]> {
  let [result, peakBytes]: [T | undefined, number] = [undefined, 0];
  while (!result) {
    result = await Promise.race([running, sleep(1000, undefined)]);
    peakBytes = Math.max(peakBytes, await meter.bytesInUse());
  }
  return [result, Math.round(peakBytes / 1e6)];
}

/** Gives what went wrong. */
async function overload(keep: Keep, name: string, each: Case): Promise<string[]> {
  const database = await each.open(keep);
  const shop = await openShop(keep, "batched", { database, prelude: collectingPrelude() });
  const [catalogue, tally] = [new Catalogue(), new Tally()];
  await shop.restock(catalogue.skus, PLENTY);
  const meter = keep(await Meter.attach(shop.worker));
  const selling = <T>(use: (sell: Sell) => Promise<T>): Promise<T> =>
    Caller.with(shop.url, (caller) =>
      use(async () => {
        const write = SHAPES.hot(catalogue);
        const { path, body } = toRequest(write);
        const reply = await caller.post(path, body, randomUUID()).catch(asReset);
        tally.record(write, reply === RESET ? { status: 503, code: "outcome_unknown" } : reply);
        return reply;
      }),
    );

  const { pid } = shop.worker;
  const before = await selling(steadyRate);
  const flooding = selling((sell) => flood(sell, FACTOR * before));
  const [replies, peakMb] = await watchingMemory(meter, flooding);
  const after = await selling(steadyRate);
  tally.check(await shop.levels(catalogue.prefix));

  const offered = (1000 * replies.length) / FLOOD_MS;
  const [from, sent, to] = [before, offered, after].map(Math.round);
  console.log(`${name}: ${from} a second, then ${sent} sent, then ${to}; at most ${peakMb} MB`);
  for (const [outcome, all] of Map.groupBy(replies, ({ status, code }) => code ?? status)) {
    const latencies = all.map(({ tookMs }) => Math.round(tookMs));
    const [p50, p99] = [0.5, 0.99].map((fraction) => percentile(latencies, fraction));
    const took = all[0] === RESET ? "" : `: p50 ${p50} ms, p99 ${p99} ms`;
    console.log(`  ${all.length} x ${outcome}${took}`);
  }

  const sold = replies.filter(({ status }) => status === 200).length;
  const refusals = replies.filter(({ status }) => status > 200);
  const isQuick = refusals.length > 0 && median(refusals.map(({ tookMs }) => tookMs)) < QUICK_MS;
  const promises: Record<string, boolean> = {
    "every refusal is busy": refusals.every(({ code }) => code === "busy"),
    "every refusal has Retry-After": refusals.every(({ retryAfter }) => Number(retryAfter) > 0),
    [`most refusals take under ${QUICK_MS} ms`]: isQuick || !each.hasTimeToRefuse,
    "no connection is reset": !replies.includes(RESET) || !each.hasTimeToRefuse,
    "workerd does not restart": shop.worker.pid === pid,
    "it goes on selling, at half its rate or more": sold >= (before * FLOOD_MS) / 1000 / 2,
    [`the isolate stays under ${MOST_MB} MB`]: peakMb < MOST_MB,
    "it is back to half its rate or more": after >= before / 2,
  };
  return Object.keys(promises).filter((promise) => !promises[promise]);
}

for (const [name, each] of Object.entries(cases)) {
  if (!name.includes(process.argv[2] ?? "")) continue;
  const broken = await perform((keep) => overload(keep, name, each)).catch((error) => [error]);
  for (const promise of broken) console.error(`FAILED ${name}:`, promise);
  if (broken.length > 0) process.exitCode = 1;
}
