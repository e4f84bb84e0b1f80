// Each driver on its real database, behind one shape.
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after } from "node:test";

import { createClient } from "@libsql/client";
import { neon } from "@neondatabase/serverless";
import { sql } from "drizzle-orm";
import { drizzle as drizzleOnMysql } from "drizzle-orm/mysql2";
import { drizzle as drizzleOnPg } from "drizzle-orm/node-postgres";
import { convertV4MiniflareOptions, Miniflare } from "miniflare";
import mysql from "mysql2/promise";
import pg from "pg";
import postgres from "postgres";

import { Locks } from "../../js/dist/node.js";
import { Server, startRedis } from "../support/index.ts";
import { NeonFront } from "../support/neon-front.ts";

export { Locks };

const workerd = new Miniflare(
  convertV4MiniflareOptions({
    host: "127.0.0.1",
    cf: false,
    modules: true,
    script: "export default {}",
    d1Databases: ["DB"],
  }),
);
export const [redis, postgresServer, pgbouncer, mysqlServer, d1, directory] = await Promise.all([
  startRedis(),
  Server.start("postgres"),
  Server.start("pgbouncer"),
  Server.start("mysql"),
  workerd.getD1Database("DB"),
  mkdtemp(join(tmpdir(), "fencepost-libsql.")),
]);
const front = await NeonFront.start(postgresServer.url);

/** The local MySQL has no certificate. */
const PLAIN = { allowPublicKeyRetrieval: true };
const ignore = () => {};
const rowsOf = (result) => result.rows;

/**
 * `connect(url)` makes a client. In a callback, `read` and `write` run SQL on what it was given;
 * `query` runs SQL outside any transaction. A variant shares most of its code with another rig.
 */
const pgPool = {
  dialect: "postgres",
  url: postgresServer.url,
  connect: (connectionString, options) =>
    new pg.Pool({ connectionString, max: 20, ...options }).on("error", ignore),
  close: (client) => client.end(),
  query: (client, text, params) => client.query(text, params).then(rowsOf),
};
const postgresJs = {
  ...pgPool,
  connect: (url, options) => postgres(url, { max: 20, ...options }),
  connectObserver: (url) => postgres(url, { onnotice: ignore }),
  close: (client) => client.end({ timeout: 0 }),
  query: async (client, text, params) => [...(await client.unsafe(text, params))],
};
const mysqlPool = {
  dialect: "mysql",
  url: mysqlServer.url,
  connect: (uri, options) => mysql.createPool({ uri, ...PLAIN, connectionLimit: 20, ...options }),
  close: (client) => client.end().catch(ignore),
  query: async (client, text, params) => (await client.query(text, params))[0],
};

const open = (rig) => ({ isOpen: true, read: rig.query, write: rig.query, ...rig });
const batched = (statement, rig) => ({
  close: ignore,
  read: (batch, text, client) => batch.read(statement(client, text)),
  write: (batch, text, client) => batch.add(statement(client, text)),
  ...rig,
});

const RIGS = {
  "pg Pool": open(pgPool),
  "pg Client": open({
    ...pgPool,
    isVariant: true,
    connectObserver: pgPool.connect,
    async connect(connectionString, options) {
      const client = new pg.Client({ connectionString, ...options });
      await client.connect();
      return client;
    },
  }),
  "pg behind PgBouncer": open({
    ...pgPool,
    isVariant: true,
    url: pgbouncer.url.replace(/\?.*/, ""),
  }),
  "postgres.js": open(postgresJs),
  "mysql2 pool": open(mysqlPool),
  "mysql2 connection": open({
    ...mysqlPool,
    isVariant: true,
    connect: (uri, options) => mysql.createConnection({ uri, ...PLAIN, ...options }),
  }),
  Neon: batched((client, text) => client.query(text), {
    dialect: "postgres",
    url: front.url,
    sends: "transaction",
    connect: (url, options) => neon(url, options),
    query: (client, text, params) => client.query(text, params),
  }),
  D1: batched((client, text) => client.prepare(text), {
    dialect: "sqlite",
    sends: "batch",
    connect: () => d1,
    async query(client, text, params = []) {
      const statement = client.prepare(text).bind(...params);
      return (await statement.all()).results;
    },
  }),
  libSQL: batched((_, text) => text, {
    dialect: "sqlite",
    url: `file:${join(directory, "shop.db")}`,
    sends: "batch",
    connect: (url) => createClient({ url }),
    close: (client) => client.close(),
    query: (client, sql, args = []) => client.execute({ sql, args }).then(rowsOf),
  }),
};

/** The recipe of docs/transactions.md. */
function throughDrizzle(rig, drizzle, rows) {
  const toSql = ({ sql: text, params }) => sql(text.split(/\$\d+|\?/), ...params);
  const run = async (tx, text) => rows(await tx.execute(sql.raw(text)));
  const transaction = (locks, name, client, options, work) =>
    locks
      .request(name, options, async (lock) => {
        const [db, { stamp, check }] = [drizzle(client), lock.fencing(rig.dialect)];
        await db.execute(toSql(stamp));
        return await db.transaction(async (tx) => {
          const value = await work(tx);
          await tx.execute(toSql(check));
          return value;
        });
      })
      .catch((error) => ("value" in error ? error.value : Promise.reject(error)));
  return { ...rig, isOpen: true, read: run, write: run, transaction };
}

const listening = (url) => pgPool.connect(url).on("connect", (it) => it.on("error", ignore));
const ORMS = {
  "Drizzle on pg": throughDrizzle({ ...pgPool, connect: listening }, drizzleOnPg, rowsOf),
  "Drizzle on mysql2": {
    ...throughDrizzle(mysqlPool, drizzleOnMysql, ([rows]) => rows),
    lacksIdleLimit: true,
  },
};

const closers = [];
after(async () => {
  await Promise.all(closers.map((close) => close()));
  await Promise.all([front.stop(), workerd.dispose()]);
  await Promise.all([redis, postgresServer, pgbouncer, mysqlServer].map((it) => it.stop()));
  await rm(directory, { recursive: true });
});

let lastId = 0;

class Rig {
  constructor(name, parts) {
    Object.assign(this, { name }, parts);
    // Only batches need the client to make a statement.
    if (this.isOpen) {
      this.read = (tx, text) => parts.read(tx, text);
      this.write = (tx, text) => parts.write(tx, text);
    }
  }

  transaction(locks, names, client, options, work) {
    return locks.transaction(names, client, options, work);
  }

  /** A client that ends with the test. */
  async client(t, url = this.url, options = undefined) {
    const client = await this.connect(url, options);
    t.after(() => this.close(client));
    return client;
  }

  /** Runs SQL on a client that takes no part. */
  observe(text, params) {
    return this.query(this.observer, text, params);
  }

  /** The id of a new account, with a balance of 0. */
  async account() {
    const id = ++lastId;
    await this.observe(`INSERT INTO accounts VALUES (${id}, 0)`);
    return id;
  }

  async balance(id) {
    return (await this.observe(`SELECT balance FROM accounts WHERE id = ${id}`))[0].balance;
  }
}

async function prepare(table) {
  const rigs = {};
  for (const [name, parts] of Object.entries(table)) {
    const rig = (rigs[name] = new Rig(name, parts));
    rig.observer = await (rig.connectObserver ?? rig.connect)(rig.url);
    closers.push(() => rig.close(rig.observer));
    await rig.observe("CREATE TABLE IF NOT EXISTS accounts (id INT PRIMARY KEY, balance INT)");
    await rig.observe("CREATE TABLE IF NOT EXISTS entries (account INT, who TEXT, delta INT)");
    await rig.observe(Locks.schema(rig.dialect));
  }
  return rigs;
}

export const rigs = await prepare(RIGS);
export const orms = await prepare(ORMS);

export const pick = (...names) => names.map((name) => rigs[name]);
/** One for each database. */
export const databases = pick("pg Pool", "mysql2 pool", "D1", "libSQL");
