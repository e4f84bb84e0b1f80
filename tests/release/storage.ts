// Copies stored data out of each kind of server, and into it, past all of Fencepost's code.
import { createConnection } from "mysql2/promise";
import { Client } from "pg";
import { unstable_splitSqlQuery } from "wrangler";

import { migrate, readMigrations } from "../../scripts/lib/migrations.ts";
import { Api, type RedisNode } from "../support/index.ts";
import type { Code, DatabaseName, Deployment } from "./deployment.ts";

type Row = Record<string, unknown>;
export type Tables = Record<string, Row[]>;

/** A statement, with `?` for each value. */
type Statement = [sql: string, ...values: unknown[]];

const D1_PARAMETERS = 100;
const RELEASED_MIGRATION = "0001_tables.sql";

/** Runs statements in order, and gives the rows of each. */
async function query(
  deployment: Deployment,
  database: DatabaseName,
  statements: Statement[],
): Promise<Row[][]> {
  if (database === "d1") {
    const d1 = await deployment.worker.miniflare.getD1Database("DB");
    const batch = statements.map(([sql, ...values]) => d1.prepare(sql).bind(...values));
    return (await d1.batch<Row>(batch)).map(({ results }) => results);
  }
  const { url } = deployment[database];
  const results: Row[][] = [];
  if (database === "postgres") {
    const client = new Client(url);
    await client.connect();
    for (const [sql, ...values] of statements) {
      let count = 0;
      const numbered = sql.replaceAll("?", () => `$${++count}`);
      results.push((await client.query<Row>(numbered, values)).rows);
    }
    await client.end();
  } else {
    const client = await createConnection({ uri: url, ...{ allowPublicKeyRetrieval: true } });
    for (const [sql, ...values] of statements) {
      results.push((await client.query(sql, values))[0] as Row[]);
    }
    await client.end();
  }
  return results;
}

/** The statements of the released migration, each on one line. */
export function statementsOf(migration: string): string[] {
  return migration.replace(/--.*/g, "").replace(/\s+/g, " ").trim().split(/; ?/).filter(Boolean);
}

export async function readTables(
  deployment: Deployment,
  database: DatabaseName,
  names: string[],
): Promise<Tables> {
  const selects = names.map((name): Statement => [`SELECT * FROM ${name}`]);
  const results = await query(deployment, database, selects);
  // MySQL keeps text in binary columns.
  const asText = (row: Row): Row =>
    Object.fromEntries(
      Object.entries(row).map(([name, cell]) => [name, Buffer.isBuffer(cell) ? `${cell}` : cell]),
    );
  return Object.fromEntries(names.map((name, index) => [name, results[index]?.map(asText) ?? []]));
}

/** Several rows to a statement, since each costs milliseconds on the way to D1. */
function insertsOf([table, rows]: [string, Row[]]): Statement[] {
  const columns = Object.keys(rows[0] ?? {});
  const tuple = `(${columns.map(() => "?")})`;
  const rowsEach = Math.floor(D1_PARAMETERS / columns.length);
  return [...Map.groupBy(rows, (_, index) => Math.floor(index / rowsEach)).values()].map((some) => [
    `INSERT INTO ${table} (${columns}) VALUES ${some.map(() => tuple)}`,
    ...some.flatMap((row) => Object.values(row)),
  ]);
}

/** Makes an empty database into one that the release has migrated and filled. */
export async function writeTables(
  deployment: Deployment,
  database: DatabaseName,
  schema: string[],
  ...tables: Tables[]
): Promise<void> {
  const inserts = tables.flatMap((some) => Object.entries(some)).flatMap(insertsOf);
  const bookkeeping: Statement[] = [
    ["CREATE TABLE fencepost_migrations (name VARCHAR(200) PRIMARY KEY)"],
    ["INSERT INTO fencepost_migrations VALUES (?)", RELEASED_MIGRATION],
  ];
  await query(deployment, database, [
    ...schema.map((sql): Statement => [sql]),
    ...(database === "d1" ? [] : bookkeeping),
    ...inserts,
  ]);
}

/** Applies the migrations that came after the release. */
export async function upgrade(deployment: Deployment, database: DatabaseName): Promise<void> {
  if (database !== "d1") return void (await migrate(deployment[database].url));
  for (const { name, sql } of readMigrations("sqlite")) {
    if (name === RELEASED_MIGRATION) continue;
    const statements = unstable_splitSqlQuery(sql).map((sql): Statement => [sql]);
    await query(deployment, database, statements);
  }
}

export interface RedisValue {
  key: string;
  /** A string, or a hash's fields and values in turn. */
  value: string | string[];
  ttlMs: number;
}

export async function command<T>({ url, token }: RedisNode, ...words: unknown[]): Promise<T> {
  const { body } = await new Api(url, token).post<{ result: T; error?: string }>("/", words);
  if (body.error) throw new Error(body.error);
  return body.result;
}

const READ_ALL = `
  local found = {}
  for _, key in ipairs(redis.call('KEYS', ARGV[1])) do
    local read = redis.call('TYPE', key).ok == 'hash' and 'HGETALL' or 'GET'
    table.insert(found, { key, redis.call(read, key), redis.call('PTTL', key) })
  end
  return found`;

export async function readRedis(node: RedisNode, pattern = "*"): Promise<RedisValue[]> {
  type Found = [string, RedisValue["value"], number][];
  const found = await command<Found>(node, "EVAL", READ_ALL, 0, pattern);
  return found.toSorted().map(([key, value, ttlMs]) => ({ key, value, ttlMs }));
}

/** Empties Redis, and writes values that live `extraMs` longer than they had left. */
export async function writeRedis(
  node: RedisNode,
  values: RedisValue[],
  extraMs = 0,
): Promise<void> {
  await command(node, "FLUSHALL");
  for (const { key, value, ttlMs } of values) {
    await command(node, Array.isArray(value) ? "HSET" : "SET", key, ...[value].flat());
    await command(node, "PEXPIRE", key, ttlMs + extraMs);
  }
}

export interface ObjectState {
  values: Record<string, unknown>;
  alarm: number | null;
}

// Its classes have the names of the real ones, and so their storage.
const STAND_IN = `
  import { DurableObject } from "cloudflare:workers";
  export class BatchObject extends DurableObject {}
  export class LockObject extends DurableObject {
    alarm() {}
    async copy({ values = {}, alarm }) {
      const { storage } = this.ctx;
      for (const [key, value] of Object.entries(values)) storage.kv.put(key, value);
      if (alarm) await storage.setAlarm(alarm);
      return { values: Object.fromEntries(storage.kv.list()), alarm: await storage.getAlarm() };
    }
  }
  export default {
    async fetch(request, { LOCKS }) {
      const [name, state] = await request.json();
      return Response.json(await LOCKS.getByName(name).copy(state));
    },
  };`;

/** The code to deploy for `copyObject`. */
export const standIn: Code = (isolate) =>
  ({
    ...isolate,
    modules: [{ type: "ESModule", path: `${isolate.modulesRoot}/stand-in.js`, contents: STAND_IN }],
  }) as ReturnType<Code>;

/** Writes `state` to the lock object called `name`, and gives all that it then stores. */
export async function copyObject(
  deployment: Deployment,
  name: string,
  state: Partial<ObjectState> = {},
): Promise<ObjectState> {
  const reply = await new Api(deployment.worker.directUrl).post<ObjectState>("/copy", [
    name,
    state,
  ]);
  if (reply.status !== 200) throw new Error(`the stand-in failed: ${reply.body}`);
  return reply.body;
}
