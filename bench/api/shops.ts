// The servers that sell stock: the Worker under a strategy, and the baseline.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

import { convertV4MiniflareOptions, Miniflare } from "miniflare";
import { Client } from "pg";
import { unstable_readConfig } from "wrangler";

import { fromRoot, Worker, type WorkerOptions } from "../../tests/support/index.ts";
import type { Keep } from "../lib/benchmark.ts";
import { Caller, expectStatus } from "./caller.ts";
import { workerSource } from "./source.ts";

/** Runs a statement straight on a database, and gives its rows. */
export type Query = (sql: string) => Promise<Record<string, unknown>[]>;

export interface Shop {
  name: string;
  /** Straight to the isolate, past the router of static assets that only local runs pay for. */
  url: string;
  restock(skus: string[], quantity: number): Promise<void>;
  /** The units of the SKUs that start with `prefix`. It throws if the ledger disagrees. */
  count(prefix: string): Promise<number>;
}

/** The Worker as deployed with `strategy`, on its own D1 unless the options say otherwise. */
export async function openShop(
  keep: Keep,
  strategy: string,
  { query, vars, ...options }: WorkerOptions & { query?: Query } = {},
): Promise<Shop & { worker: Worker; query: Query }> {
  const worker = keep(await Worker.start({ ...options, vars: { ...vars, STRATEGY: strategy } }));
  const ask = query ?? ((sql: string) => worker.d1(sql));
  return {
    name: strategy,
    url: worker.directUrl,
    worker,
    query: ask,
    async restock(skus, quantity) {
      const items = skus.map((sku) => ({ sku, quantity }));
      const send = (caller: Caller) => caller.post("/v1/imports/stock", { items });
      expectStatus(await Caller.with(worker.directUrl, send), 200);
    },
    async count(prefix) {
      const skus = `tenant = 'main' AND ${startingWith(prefix)}`;
      const onHand = await sum(ask, "on_hand", "stock", skus);
      const moved = await sum(ask, "delta", "movements", skus);
      if (moved !== onHand) throw new Error(`${onHand} are on hand, but the ledger says ${moved}`);
      return onHand;
    },
  };
}

/** `bench/workers/baseline.ts`, with its D1 on the same disk as the Worker's. */
export async function openBaseline(keep: Keep): Promise<Shop> {
  const state = mkdtempSync(join(tmpdir(), "fencepost-baseline."));
  const miniflare = new Miniflare(
    convertV4MiniflareOptions({
      host: "127.0.0.1",
      cf: false,
      resourcePersistencePath: state,
      modules: true,
      script: workerSource("baseline"),
      compatibilityDate: unstable_readConfig({ config: fromRoot("wrangler.toml") })
        .compatibility_date,
      d1Databases: ["DB"],
      unsafeDirectSockets: [{ host: "127.0.0.1" }],
    }),
  );
  keep({ stop: () => miniflare.dispose().then(() => rmSync(state, { recursive: true })) });
  const database = await miniflare.getD1Database("DB");
  const query: Query = async (sql) => (await database.prepare(sql).all()).results;
  await query("CREATE TABLE stock (sku TEXT PRIMARY KEY, on_hand INTEGER NOT NULL) WITHOUT ROWID");
  return {
    name: "baseline: one UPDATE",
    url: (await miniflare.unsafeGetDirectURL()).origin,
    async restock(skus, quantity) {
      const insert = "INSERT INTO stock SELECT value, ? FROM json_each(?)";
      await database.prepare(insert).bind(quantity, JSON.stringify(skus)).run();
    },
    count: (prefix) => sum(query, "on_hand", "stock", startingWith(prefix)),
  };
}

export async function connectPostgres(keep: Keep, url: string): Promise<Query> {
  const client = new Client(url);
  await client.connect();
  keep({ stop: () => client.end() });
  return async (sql) => (await client.query(sql)).rows;
}

function startingWith(prefix: string): string {
  return `sku >= '${prefix}' AND sku < '${prefix}~'`;
}

async function sum(query: Query, column: string, table: string, filter: string): Promise<number> {
  const [row] = await query(`SELECT SUM(${column}) AS total FROM ${table} WHERE ${filter}`);
  return Number(row?.total);
}
