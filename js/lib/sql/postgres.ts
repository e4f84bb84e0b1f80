// A batch goes to PostgreSQL whole, as one message. So no row stays locked while a reply travels or
// this process stalls, and there is no prepared statement for a pool such as PgBouncer to lose.

import type { NeonFunction, PgPool, PostgresJs, Query } from "../drivers.js";
import type { Run } from "./adapter.js";

/** The server must give a call up before the lock client does, and sends it again. */
const LOCK_TIMEOUT = "SET LOCAL lock_timeout = 3000";

const PREAMBLE = [
  // At a stricter default, those who append to one row would fail each other.
  "SET TRANSACTION ISOLATION LEVEL READ COMMITTED",
  LOCK_TIMEOUT,
  // postgres.js would print that the table exists already.
  "SET LOCAL client_min_messages = error",
];

/** Longer than the lock client waits. It makes the pool drop a connection that has gone silent. */
const QUERY_TIMEOUT_MS = 6000;

/** Takes the place of the user's type parsers. */
const AS_TEXT = { getTypeParser: () => String };

type Results = { rows: unknown[][] }[];

export function overPg(client: PgPool): Run {
  const pool = client as unknown as { query(config: object): Promise<Results> };
  return async (statements) => {
    const text = script(statements);
    const config = { text, rowMode: "array", types: AS_TEXT, query_timeout: QUERY_TIMEOUT_MS };
    return (await pool.query(config)).slice(PREAMBLE.length).map(({ rows }) => rows);
  };
}

interface RawQuery extends PromiseLike<(Uint8Array[][] & { columns?: unknown[] | null })[]> {
  raw(): RawQuery;
  /** From version 4 on. */
  transform?(isOn: false): RawQuery;
}

export function overPostgresJs(sql: PostgresJs): Run {
  return async (statements) => {
    // Raw cells have passed no parser and no transform.
    const query = (sql.unsafe(script(statements)) as RawQuery).raw();
    // Version 3 gives no result of its own to a statement that selects nothing.
    const selected = (await (query.transform?.(false) ?? query)).filter((it) => it.columns?.length);
    return statements.map(({ sql }) =>
      sql.startsWith("SELECT") ? Array.from(selected.shift() ?? [], (row) => row.map(String)) : [],
    );
  };
}

export function overNeon(client: NeonFunction): Run {
  const sql = client as unknown as {
    query(text: string, params: [], options: object): unknown;
    transaction(queries: unknown[], options: object): Promise<Results>;
  };
  const shape = { arrayMode: true, fullResults: true, types: AS_TEXT };
  // Frameworks replace `fetch` with one that caches even a POST, and some overrule `no-store`.
  // workerd caches none, and throws on the option at older compatibility dates.
  const fetchOptions = IS_WORKERD ? {} : { cache: "no-store" };
  const options = { isolationLevel: "ReadCommitted", readOnly: false, fetchOptions };
  return async (statements) => {
    const texts = [`${LOCK_TIMEOUT} /* ${Math.random()} */`, ...statements.map(fill)];
    const queries = texts.map((text) => sql.query(text, [], shape));
    return (await sql.transaction(queries, options)).slice(1).map(({ rows }) => rows);
  };
}

function script(statements: Query[]): string {
  return [...PREAMBLE, ...statements.map(fill)].join(";\n");
}

/** A message of several statements can have no parameters. */
function fill({ sql, params }: Query): string {
  let next = 0;
  return sql.replace(/\?/g, () => literal(params[next++] as string));
}

/** Only printable ASCII, with no quote or backslash of the text's own, so no setting can misread it. */
function literal(text: string): string {
  const escape = (it: string): string =>
    `\\U${(it.codePointAt(0) as number).toString(16).padStart(8, "0")}`;
  return `E'${text.replace(/[^ -~]|['\\]/gu, escape)}'`;
}
