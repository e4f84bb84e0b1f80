import type {
  D1Client,
  LibsqlClient,
  MysqlConnection,
  MysqlPool,
  NeonFunction,
  PgClient,
  PgPool,
  PostgresJs,
  Query,
} from "../drivers.js";

export type { Query };

/** A family of databases. D1 and libSQL are `"sqlite"`. */
export type Dialect = "postgres" | "mysql" | "sqlite";

/**
 * What guards a transaction that an ORM or a driver owns. In each statement the placeholders stand
 * once and in order: `$1`, `$2` and so on for PostgreSQL, and `?` elsewhere.
 */
export interface Fencing {
  /** Run this before the transaction begins. It is safe to repeat. */
  stamp: Query;
  /**
   * Run this as the transaction's last statement. If a later holder has stamped, it fails with a
   * `NOT NULL` error on the column `fencepost_lease`.
   */
  check: Query;
  /** Run this now and then. It deletes up to 2,000 rows that were not stamped for 31 days. */
  sweep: Query;
}

/** A client that `Locks.transaction` can use. */
export type Database =
  | PgPool
  | PgClient
  | PostgresJs
  | MysqlPool
  | MysqlConnection
  | { promise(): MysqlPool | MysqlConnection }
  | D1Client
  | LibsqlClient
  | NeonFunction;

/** The reads and writes of a transaction on D1, libSQL or Neon, in the driver's own statements. */
export interface Batch<Statement> {
  /**
   * Runs a query now, on the primary, and gives its rows. It does not see what was added, and
   * rejects with `lost` once a later holder has come. A write here would be committed at once.
   */
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- as the drivers type their rows
  read<Row = Record<string, any>>(query: Statement): Promise<Row[]>;
  /** Keeps writes for the commit. */
  add(...writes: Statement[]): void;
}

/** What the callback of `Locks.transaction` gets: the driver's own connection, or a batch. */
export type TransactionOf<D> = D extends { promise(): infer Promised }
  ? TransactionOf<Promised>
  : D extends { totalCount: number; connect(): Promise<infer Client>; connect(then: never): void }
    ? Client
    : D extends { getConnection(): Promise<infer Connection> }
      ? Connection
      : D extends PgClient | MysqlConnection
        ? D
        : D extends { begin(mode: string, callback: (sql: infer Sql) => never): unknown }
          ? Sql
          : Batch<StatementOf<D>>;

type StatementOf<D> = D extends NeonFunction
  ? { queryData: unknown }
  : D extends { prepare(text: string): infer Prepared }
    ? Prepared
    : D extends { batch(statements: (infer Statement)[]): unknown }
      ? Statement
      : never;
