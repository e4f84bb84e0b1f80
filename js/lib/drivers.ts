// The SQL clients that users bring, known by their shape, since the package imports none of them.

/** A statement, with the placeholders of its dialect. */
export interface Query {
  sql: string;
  params: string[];
}

/** `pg`'s `Client`, or one that is checked out of a pool. */
export interface PgClient {
  query(text: string, values?: string[]): Promise<{ rows: unknown[] }>;
  escapeLiteral(text: string): string;
  on(event: "error", listener: (error: Error) => void): unknown;
  off(event: "error", listener: (error: Error) => void): unknown;
}

/** `pg`'s `Pool`, or Neon's. */
export interface PgPool {
  readonly totalCount: number;
  connect(): Promise<PgClient & { release(destroy?: boolean): void }>;
}

/** What postgres.js's `postgres()` gives. */
export interface PostgresJs {
  unsafe(text: string, values?: string[]): PromiseLike<unknown>;
  begin(callback: (sql: Pick<PostgresJs, "unsafe">) => Promise<void>): Promise<unknown>;
  end(): Promise<void>;
}

/** What `neon()` gives. */
export interface NeonFunction {
  (strings: TemplateStringsArray, ...values: never[]): unknown;
  query(text: string, values?: string[]): unknown;
  transaction(queries: never[], options?: { readOnly?: boolean }): Promise<unknown[]>;
}

/** A connection of `mysql2/promise`. */
export interface MysqlConnection {
  query(text: string, values?: string[]): Promise<[unknown, unknown]>;
  beginTransaction(): Promise<void>;
  on(event: "error", listener: (error: Error) => void): unknown;
  off(event: "error", listener: (error: Error) => void): unknown;
}

/** A pool of `mysql2/promise`. */
export interface MysqlPool {
  getConnection(): Promise<MysqlConnection & { release(): void; destroy(): void }>;
}

/** What `@libsql/client`'s `createClient()` gives. */
export interface LibsqlClient {
  readonly protocol: string;
  batch(statements: never[], mode: "write"): Promise<{ rows: unknown[] }[]>;
  executeMultiple(text: string): Promise<void>;
  close(): void;
  transaction(): unknown;
}

/** A D1 binding, such as `env.DB`, or one of its sessions. */
export interface D1Client {
  prepare(text: string): { bind(...values: string[]): unknown };
  batch(statements: never[]): Promise<{ results: unknown[] }[]>;
}

/** @internal */
export type Driver =
  | { kind: "pg-pool"; client: PgPool }
  | { kind: "pg-client"; client: PgClient }
  | { kind: "postgres.js"; client: PostgresJs }
  | { kind: "neon"; client: NeonFunction }
  | { kind: "mysql-pool"; client: MysqlPool }
  | { kind: "mysql-connection"; client: MysqlConnection }
  | { kind: "libsql"; client: LibsqlClient }
  | { kind: "d1"; client: D1Client };

/** An open transaction of postgres.js or libSQL, and an ORM's handle, match none of these. */
const MEMBERS: [Driver["kind"], ...string[]][] = [
  ["pg-pool", "connect", "query", "totalCount"],
  ["pg-client", "query", "escapeLiteral"],
  ["postgres.js", "unsafe", "begin", "end"],
  ["neon", "query", "unsafe", "transaction"],
  ["mysql-pool", "getConnection", "query"],
  ["mysql-connection", "beginTransaction", "query"],
  ["libsql", "batch", "executeMultiple", "transaction"],
  ["d1", "prepare", "batch"],
];

/** @internal */
export function recognise(client: unknown): Driver | undefined {
  const members = Object(client) as Record<string, unknown>;
  const [kind] = MEMBERS.find(([, ...names]) => names.every((name) => name in members)) ?? [];
  // mysql2's callback API has the same methods, and gives its promise API on demand.
  const takesCallbacks = kind?.startsWith("mysql") && typeof members.promise === "function";
  const usable = takesCallbacks ? (client as { promise(): unknown }).promise() : client;
  return kind && ({ kind, client: usable } as Driver);
}

/**
 * A database that has no open transactions.
 * @internal
 */
export interface Batcher {
  /** Makes one of the driver's own statements. */
  statement(query: Query): unknown;
  /** Runs all or none, on the primary. It gives the rows of each, or the driver's own error. */
  run(statements: unknown[]): Promise<unknown[][]>;
}

/** @internal */
export function batcher(driver: Driver & { kind: "d1" | "libsql" | "neon" }): Batcher {
  switch (driver.kind) {
    case "d1":
      return {
        statement: ({ sql, params }) => driver.client.prepare(sql).bind(...params),
        run: async (all) => (await driver.client.batch(all as never[])).map((it) => it.results),
      };
    case "libsql":
      return {
        statement: ({ sql, params }) => ({ sql, args: params }),
        async run(all) {
          const { client } = driver;
          // A batch that finds the file locked leaves its connection unable to commit, until the
          // next garbage collection. This way of asking fails cleanly.
          if (client.protocol === "file") await client.executeMultiple("BEGIN EXCLUSIVE; COMMIT");
          return (await client.batch(all as never[], "write")).map((it) => it.rows);
        },
      };
    case "neon":
      return {
        statement: ({ sql, params }) => driver.client.query(sql, params),
        run: async (all) =>
          // Each result is an object where the user has asked for `fullResults`.
          (await driver.client.transaction(all as never[], { readOnly: false })).map((it) =>
            Array.isArray(it) ? it : (it as { rows: unknown[] }).rows,
          ),
      };
  }
}

/**
 * The SQLSTATE or the SQLite code with which a server answered, if one did.
 * @internal
 */
export function serverCode(error: unknown): string | undefined {
  const { code, severity, sqlState, message } = Object(error) as Record<string, string | undefined>;
  // Node's own errors have a code too. D1 has only words.
  return (severity && code) || sqlState || /\bSQLITE_[A-Z]+/.exec(`${code} ${message}`)?.[0];
}

/** Of a broken connection, a server that is failing or ending, and a commit in doubt. */
const INCONCLUSIVE = /^(08|53|57P|58|XX|HY|70|40003|SQLITE_(IOERR|UNKNOWN))/;

/**
 * Whether this error of a commit or a batch shows that nothing was written.
 * @internal
 */
export function isRefusal(error: unknown): boolean {
  const code = serverCode(error);
  return code !== undefined && !INCONCLUSIVE.test(code);
}

/** @internal */
export function isMissingTable(error: unknown): boolean {
  const { message = "" } = Object(error) as { message?: string };
  return /^42(P01|S02)$/.test(serverCode(error) ?? "") || message.includes("no such table");
}
