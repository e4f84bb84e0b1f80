// Writes fixtures/ with a build of the release. Run it after adding a case here or in shop.ts:
//
//   source scripts/lib/common.sh && build_programs dev && node tests/release/record.ts
import { readFileSync } from "node:fs";

import { readSnippets } from "../manual/snippets.ts";
import { times, until } from "../support/index.ts";
import { releasedBuild } from "./builds.ts";
import { type Fences, type Options, type Status, statusOf } from "./client.ts";
import { DATABASES, type DatabaseName, Deployment, PROTOCOLS } from "./deployment.ts";
import type { StoreName } from "./deployment.ts";
import { save } from "./fixtures.ts";
import { fillShop, readShop, writeLargeRows } from "./shop.ts";
import { copyObject, readRedis, readTables, standIn, statementsOf } from "./storage.ts";
import { writeRedis, writeTables } from "./storage.ts";

const leaseMs = 3_600_000;
const WAITERS: Options[] = [{ permits: 5 }, { permits: 4 }, {}, { mode: "shared" }];
/** After this many steps, `SqlLease` folds a row's journal into its snapshot. */
const STEPS_PER_FOLD = 16;

interface Locked {
  leases: { lease: string; fences: Fences }[];
  statuses: ({ name: string } & Status)[];
}

const released = await releasedBuild();
const deployment = await Deployment.start(released.code);

/** Leaves detached holders in a store, and where it has a queue, clients that wait. */
async function takeLocks(store: StoreName): Promise<Locked> {
  const client = await deployment.client(released, store);
  const leases: Locked["leases"] = [];
  async function hold(names: string[], options: Options = {}): Promise<void> {
    const lock = await client.acquire(names, { leaseMs, ...options });
    leases.push({ fences: { ...lock.fences }, lease: await lock.detach() });
  }
  await (await client.acquire(["one"], { leaseMs })).release();
  await hold(["one"]);
  await hold(["left", "right 🔑"]);
  if ((await client.inspect("one")).waiting !== null) {
    for (let holder = 0; holder < 2; holder++) {
      await hold(["readers"], { mode: "shared" });
      await hold(["permits"], { permits: 2 });
    }
    await hold(["crowd"]);
    for (const [ahead, options] of WAITERS.entries()) {
      if (ahead === 2) await times(STEPS_PER_FOLD, () => client.inspect("crowd"));
      const waiter = await deployment.client(released, store);
      waiter.acquire(["crowd"], { leaseMs, ...options }).catch(() => {});
      await until("a waiter", async () => (await client.inspect("crowd")).waiting === ahead + 1);
    }
  }
  const statuses = [];
  for (const name of new Set(leases.flatMap(({ fences }) => Object.keys(fences)))) {
    statuses.push({ name, ...(await statusOf(client, name)) });
  }
  return { leases, statuses };
}

async function recordRedis(store: StoreName): Promise<void> {
  const nodes = store === "redlock" ? deployment.redis : [deployment.redis[0]];
  for (const node of nodes) await writeRedis(node, []);
  const locked = await takeLocks(store);
  const values = await Promise.all(nodes.map((node) => readRedis(node)));
  save(`locks-${store}`, { ...locked, nodes: { ...values } });
  await deployment.closeClients();
}

async function recordDatabase(database: DatabaseName): Promise<void> {
  const dialect = database === "d1" ? "sqlite" : database;
  const migration = released.path("service/migrations", dialect, "0001_tables.sql");
  const schema = statementsOf(readFileSync(migration, "utf8"));
  await deployment.deploy(released.code, { DATABASE: database });
  await writeTables(deployment, database, schema);

  const { api } = deployment.worker;
  const writes = await fillShop(api);
  const reads = await readShop(api, writes);
  const names = schema.flatMap((sql) => /^CREATE TABLE (\w+) \(/.exec(sql)?.[1] ?? []);
  const tables = await readTables(deployment, database, names);
  save(`shop-${database}`, { schema, tables, writes, reads });
  // Only D1 lists sandboxes, and only D1 limits a row.
  if (database === "d1") await recordSandbox(names);

  const locked = await takeLocks(database);
  const rows = await readTables(deployment, database, ["fencepost_locks"]);
  save(`locks-${database}`, { ...locked, tables: rows });
  await deployment.closeClients();
}

async function recordSandbox(tableNames: string[]): Promise<void> {
  const api = await deployment.worker.api.sandbox({ strategy: "optimistic" });
  const writes = await writeLargeRows(api);
  const tables = await readTables(deployment, "d1", tableNames);
  for (const [name, rows] of Object.entries(tables)) {
    tables[name] = rows.filter(({ tenant }) => tenant !== "main");
  }
  save("sandbox-d1.json.gz", { token: api.token, tables, writes });
}

/** The count of "cups", and the mark of a buyer who found no such SKU. Each lives for a second. */
async function recordCounts(): Promise<void> {
  await deployment.deploy(released.code, { DATABASE: "d1", STRATEGY: "redis-lua" });
  const { api } = deployment.worker;
  const values = await until("both values", async () => {
    for (const sku of ["cups", "spoons"]) {
      await api.post(`/v1/stock/${sku}/decrease`, { quantity: 1000 });
    }
    const found = await readRedis(deployment.redis[0], "fencepost:countdown:*");
    return found.length === 2 ? found : undefined;
  });
  save("counts", { values });
}

async function recordObjects(): Promise<void> {
  const locked = await takeLocks("service");
  const asked = { owner: "host-1", lease_ms: leaseMs };
  const { body: ticket } = await deployment.worker.api.post("/v1/locks/ticket/acquire", asked);
  await deployment.deploy(standIn);
  const objects = [];
  for (const lock of [...locked.statuses.map(({ name }) => name), "ticket"]) {
    const name = `main:lock:${lock}`;
    objects.push({ name, ...(await copyObject(deployment, name)) });
  }
  save("locks-service", { ...locked, ticket, objects });
}

try {
  for (const store of [...PROTOCOLS, "redlock"] as const) await recordRedis(store);
  for (const database of DATABASES) await recordDatabase(database);
  await recordCounts();
  await recordObjects();
  save("manual", { snippets: readSnippets(released.path()) });
} finally {
  await deployment.stop();
}
