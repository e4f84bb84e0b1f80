// Imports 100,000 SKUs, exports a million movements and verifies the books, while a sale goes on.
//
//   node tests/load/operations.ts [SHOP...]   sqlite, postgres and mysql under a server; d1 under a Worker
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";

import { Caller, expectStatus } from "../../bench/api/caller.ts";
import { countingTo, openDatabase, type Query } from "../../bench/api/databases.ts";
import { type Keep, perform } from "../../bench/lib/benchmark.ts";
import { type Api, calling, NativeServer, startCommand, times, Worker } from "../support/index.ts";

const SHOPS = ["sqlite", "postgres", "mysql", "d1"] as const;
const SKUS = 100_000;
const MOVEMENTS = 1_000_000;
const BUYERS = 4;
/** The allocator wanders by half of this. Keeping the rows would take over 80 MB. */
const MOST_GROWTH_MB = 20;

type Kind = (typeof SHOPS)[number];

async function openShop(keep: Keep, kind: Kind): Promise<{ api: Api; query: Query }> {
  if (kind === "postgres" || kind === "mysql") {
    const { url, query } = await openDatabase(keep, kind);
    return { api: keep(await NativeServer.start({ database: url })).api, query };
  }
  const host = keep(await (kind === "d1" ? Worker.start() : NativeServer.start()));
  return { api: host.api, query: (sql) => host.d1(sql) };
}

/** One SKU's long past, a movement every 10 s. Through the API it would take too long. */
async function addPast(query: Query): Promise<void> {
  const part = MOVEMENTS / 10;
  for (let done = 0; done < MOVEMENTS; done += part) {
    await query(`INSERT INTO movements (tenant, sku, version, id, delta, reason, reference, created_at)
      SELECT 'main', 'past', n + ${done}, CONCAT('m', n + ${done}), 1, 'increase',
        CONCAT('order-', n + ${done}), (n + ${done}) * 10000 FROM ${countingTo(part)}`);
  }
  await query(`INSERT INTO stock (tenant, sku, on_hand, held, version)
    VALUES ('main', 'past', ${MOVEMENTS}, 0, ${MOVEMENTS})`);
}

/** Gives what `work` says, with its time and the sales that were made meanwhile. */
async function duringSale(api: Api, work: () => Promise<string>): Promise<string> {
  let [isOver, sales, slowestMs] = [false, 0, 0];
  const buy = async (caller: Caller): Promise<void> => {
    for (; !isOver; sales += 1) {
      const sale = expectStatus(await caller.post("/v1/stock/hot/decrease", { quantity: 1 }), 200);
      slowestMs = Math.max(slowestMs, sale.tookMs);
    }
  };
  const start = performance.now();
  const [said] = await Promise.all([
    work().finally(() => (isOver = true)),
    Caller.with(api.url, (caller) => times(BUYERS, () => buy(caller))),
  ]);
  assert.ok(sales > BUYERS);
  const seconds = ((performance.now() - start) / 1000).toFixed(1);
  return `${said} (${seconds} s, beside ${sales} sales, the slowest ${Math.round(slowestMs)} ms)`;
}

async function succeed(api: Api, ...args: string[]): Promise<string> {
  const ended = await startCommand(["fencepost", ...args], { env: calling(api) }).ended;
  assert.equal(ended.status, 0, ended.stdout + ended.stderr);
  return ended.stdout;
}

async function exportMovements(api: Api): Promise<string> {
  const child = spawn("fencepost", ["export", "movements", "--zone", "UTC"], {
    env: calling(api),
    stdio: ["ignore", "pipe", "ignore"],
  });
  const exit = once(child, "exit");
  const peakMb = (): number =>
    Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, "utf8"))?.[1]) / 1024;
  let [rows, early, late] = [-1, 0, 0];
  for await (const line of createInterface(child.stdout)) {
    rows += 1;
    if (rows > 0 && rows <= MOVEMENTS) assert.ok(line.endsWith(`,m${rows}`), line);
    if (rows === MOVEMENTS / 10) early = peakMb();
    if (rows === MOVEMENTS) late = peakMb();
  }
  assert.deepEqual(await exit, [0, null]);
  assert.ok(rows > MOVEMENTS + SKUS);
  const memory = `${early.toFixed(1)} MB after 100,000 and ${late.toFixed(1)} MB after a million`;
  assert.ok(late < early + MOST_GROWTH_MB, memory);
  return `${rows} movements exported, with a peak of ${memory}`;
}

async function run(keep: Keep, kind: Kind): Promise<void> {
  const { api, query } = await openShop(keep, kind);
  const directory = mkdtempSync(join(tmpdir(), "fencepost-operations."));
  keep({ stop: () => rm(directory, { recursive: true }) });
  const file = join(directory, "stock.csv");
  const report = (said: string): void => console.log(`${kind}: ${said}`);
  const importing = async (expected: string): Promise<string> => {
    assert.equal(await succeed(api, "import", "stock", file), `${expected}.\n`);
    return expected;
  };
  await addPast(query);
  await api.put("/v1/stock/hot", { quantity: 1e9 });

  const rows = Array.from({ length: SKUS }, (_, n) => `${`${n}`.padStart(8, "0")};${n % 50}\r\n`);
  writeFileSync(file, `SKU;Qty\r\n${rows.join("")}`);
  report(await duringSale(api, () => importing(`${SKUS} created, 0 changed, 0 left as they were`)));
  report(await duringSale(api, () => exportMovements(api)));
  report(await duringSale(api, async () => (await succeed(api, "verify")).trim()));

  writeFileSync(file, await succeed(api, "export", "stock"));
  const state = "SELECT COUNT(*) AS skus, SUM(version) AS versions FROM stock";
  const before = await query(state);
  report(await importing(`0 created, 0 changed, ${SKUS + 2} left as they were`));
  assert.deepEqual(await query(state), before);
}

const wanted = process.argv.length > 2 ? process.argv.slice(2) : SHOPS;
for (const name of wanted) {
  const kind = SHOPS.find((shop) => shop === name);
  if (!kind) throw new Error(`"${name}" is none of ${SHOPS.join(", ")}`);
  await perform((keep) => run(keep, kind));
}
