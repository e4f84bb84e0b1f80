// One run: wrk sends a shape of traffic to a shop, and the replies are checked and measured.
import { execFile } from "node:child_process";
import { promisify } from "node:util";

import { LOCAL_VARS } from "../../scripts/lib/local-vars.ts";
import { fromRoot } from "../../tests/support/index.ts";
import type { Figures } from "../lib/rounds.ts";
import { percentile, range } from "../lib/stats.ts";
import { Catalogue, PLENTY, type Shape, SHAPES, toRequest, type Write } from "./shapes.ts";
import type { Shop } from "./shops.ts";
import { Tally } from "./tally.ts";

export const CLIENTS = 200;
export const SECONDS = 8;
/** Long enough for V8 to optimise sales, and holds. With few clients, it soon drains. */
const WARM_UP = { clients: 20, seconds: 2 };
/** How many writes are drawn for each client. One that gets through them starts again. */
const WRITES_EACH = 100;
/** How long after a run's end its last write may be answered. */
const DRAIN_SECONDS = 60;

export interface Load {
  shape: Shape;
  clients: number;
  seconds: number;
}

/** What `clients.lua` prints. */
interface Log {
  cpuMs: number;
  replies: { number: number; status: number; code: string; atMs: number; tookMs: number }[];
}

/** It throws unless the database ends up with exactly the writes that were acknowledged. */
export async function applyLoad(shop: Shop, load: Load): Promise<Figures> {
  const { shape, clients, seconds } = load;
  const catalogue = new Catalogue();
  await shop.restock(catalogue.skus, PLENTY);
  const writes = range(clients * WRITES_EACH).map((at) => SHAPES[shape](catalogue, at % clients));
  const { replies, cpuMs } = await runWrk(shop.url, writes, load);

  const tally = new Tally();
  for (const reply of replies) tally.record(writes[reply.number % writes.length] as Write, reply);
  tally.check(await shop.levels(catalogue.prefix));

  const written = replies.filter(({ status }) => status < 300);
  const inTime = written.filter(({ atMs }) => atMs <= seconds * 1000);
  const byClient = Map.groupBy(written, ({ number }) => number % clients);
  const fewest = Math.min(...range(clients).map((client) => byClient.get(client)?.length ?? 0));
  const latencies = replies.map(({ tookMs }) => tookMs);
  const lastMs = replies.at(-1)?.atMs ?? NaN;
  return {
    // The better of two rates, so that neither a slow start nor a long tail counts against a shop.
    perSecond: Math.max(inTime.length / seconds, (1000 * written.length) / lastMs),
    p50Ms: percentile(latencies, 0.5),
    p99Ms: percentile(latencies, 0.99),
    unwritten: replies.length - written.length,
    leastServed: fewest && fewest / (written.length / clients),
    generatorPercent: (100 * cpuMs) / lastMs,
  };
}

export async function warmUp(shop: Shop): Promise<void> {
  for (const shape of ["hot", "cart"] as const) await applyLoad(shop, { ...WARM_UP, shape });
}

async function runWrk(url: string, writes: Write[], { clients, seconds }: Load): Promise<Log> {
  const options = [
    "--threads=1",
    `--connections=${clients}`,
    `--duration=${seconds + DRAIN_SECONDS}`,
    `--script=${fromRoot("bench/api/clients.lua")}`,
    `--header=Authorization: Bearer ${LOCAL_VARS.API_TOKEN}`,
    "--header=Content-Type: application/json",
  ];
  const running = promisify(execFile)("wrk", [...options, url, "--", `${clients}`, `${seconds}`], {
    maxBuffer: Infinity,
  });
  const lines = writes.map(toRequest).map(({ path, body }) => `${path} ${JSON.stringify(body)}\n`);
  // If wrk does not start, its own error says why.
  running.child.stdin?.on("error", () => {}).end(lines.join(""));
  const log = /^\{.*/m.exec((await running).stdout);
  if (!log) throw new Error(`some writes were unanswered ${DRAIN_SECONDS} s after the run`);
  return JSON.parse(log[0]);
}
