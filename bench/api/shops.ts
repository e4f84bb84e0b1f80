// What sells stock over HTTP: the Worker under a strategy, `fencepost serve`, and the Worker's rival.
import type { V4WorkerOptions } from "miniflare";

import { fromRoot, NativeServer, Worker, type WorkerOptions } from "../../tests/support/index.ts";
import type { Keep } from "../lib/benchmark.ts";
import { Caller, expectStatus } from "./caller.ts";
import type { Database, Query } from "./databases.ts";
import { workerSource } from "./source.ts";
import { readLevels, restockBySql } from "./stock.ts";
import type { Level } from "./tally.ts";

export interface Shop {
  url: string;
  query: Query;
  restock(skus: string[], quantity: number): Promise<void>;
  /** Of the SKUs that start with `prefix`. It throws if a ledger or a hold's lines disagree. */
  levels(prefix: string): Promise<Level[]>;
}

/** The Worker as deployed with `strategy`, on `database` or else on a D1 of its own. */
export async function openShop(
  keep: Keep,
  strategy: string,
  { database, ...options }: WorkerOptions & { database?: Database } = {},
): Promise<Shop & { worker: Worker }> {
  const vars = {
    STRATEGY: strategy,
    ...(database && {
      DATABASE: database.kind,
      [`${database.kind.toUpperCase()}_URL`]: database.url,
    }),
    ...options.vars,
  };
  const worker = keep(await Worker.start({ ...options, vars, adjust: withoutAssets }));
  return { ...shopAt(worker.directUrl, database?.query ?? ((sql) => worker.d1(sql))), worker };
}

/** `fencepost serve` with its defaults. */
export async function openServer(
  keep: Keep,
  database: Database,
): Promise<Shop & { server: NativeServer }> {
  const server = keep(await NativeServer.start({ database: database.url }));
  return { ...shopAt(server.url, database.query), server };
}

/** `bench/workers/rival.ts` in the Worker's place, on a D1 that is kept and migrated the same way. */
export async function openRivalWorker(keep: Keep): Promise<Shop> {
  const path = fromRoot("worker/build/rival.js");
  const modules = [{ type: "ESModule" as const, path, contents: workerSource("rival") }];
  const worker = keep(
    await Worker.start({
      adjust: (isolate) => ({ ...withoutAssets(isolate), modules, durableObjects: {} }),
    }),
  );
  const query: Query = (sql) => worker.d1(sql);
  await query("CREATE TABLE outbox (id INTEGER PRIMARY KEY, body TEXT NOT NULL)");
  return {
    ...shopAt(worker.directUrl, query),
    restock: (skus, quantity) => restockBySql(query, skus, quantity),
  };
}

/** Locally the assets' router takes time from the Worker's thread, which on Cloudflare it does not. */
function withoutAssets(isolate: V4WorkerOptions): V4WorkerOptions {
  return { ...isolate, assets: undefined };
}

function shopAt(url: string, query: Query): Shop {
  return {
    url,
    query,
    async restock(skus, quantity) {
      const items = skus.map((sku) => ({ sku, quantity }));
      const send = (caller: Caller) => caller.post("/v1/imports/stock", { items });
      expectStatus(await Caller.with(url, send), 200);
    },
    levels: (prefix) => readLevels(query, prefix),
  };
}
