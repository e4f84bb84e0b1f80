import { wrongType } from "../arguments.js";
import { isRefusal, type Query, recognise, serverCode } from "../drivers.js";
import { NEVER_SENT } from "../exchange.js";
import { overLibsql } from "./libsql.js";
import { overNeon, overPg, overPostgresJs } from "./postgres.js";

/** Runs all statements or none, and gives the rows of each. A cell is text. */
export type Run = (statements: Query[]) => Promise<unknown[][][]>;

/** What `src/sql.rs` is rejected with. */
interface Failure {
  kind: "outage" | "refusal" | "unknown";
  code: string | undefined;
  message: string;
}

/** A server that answers so has done nothing, and may do better in a moment. */
const PASSING = /^(25006|40001|40P01|53300|55P03|57014|57P03|SQLITE_(BUSY|LOCKED))/;

/** Carries the statements of `src/sql.rs` over a client. Nothing here may throw into WebAssembly. */
export class SqlAdapter {
  readonly isSqlite: boolean;
  readonly #run: Run;

  constructor(isSqlite: boolean, run: Run) {
    this.isSqlite = isSqlite;
    this.#run = run;
  }

  /** Takes a JSON list of `[sql, ...params]`, and gives one of their rows. */
  async run(json: string): Promise<string> {
    try {
      const lists = JSON.parse(json) as [string, ...string[]][];
      return JSON.stringify(await this.#run(lists.map(([sql, ...params]) => ({ sql, params }))));
    } catch (error) {
      throw failure(error);
    }
  }
}

export function postgresAdapter(client: unknown): SqlAdapter {
  const driver = recognise(client);
  switch (driver?.kind) {
    case "pg-pool":
      return new SqlAdapter(false, overPg(driver.client));
    case "postgres.js":
      return new SqlAdapter(false, overPostgresJs(driver.client));
    case "neon":
      return new SqlAdapter(false, overNeon(driver.client));
    case "pg-client":
      throw wrongType("give pg's Pool: on one Client, a lock would be part of your transactions");
    default:
      throw wrongType("give pg's Pool, or the function that postgres() or neon() gives");
  }
}

export function libsqlAdapter(client: unknown): SqlAdapter {
  const driver = recognise(client);
  if (driver?.kind !== "libsql") throw wrongType("give a client of @libsql/client");
  return new SqlAdapter(true, overLibsql(driver.client));
}

function failure(thrown: unknown): Failure {
  const code = serverCode(thrown);
  // Neon wraps the error of `fetch`, which wraps the socket's.
  const { sourceError = thrown } = Object(thrown) as { sourceError?: unknown };
  const { cause = sourceError } = Object(sourceError) as { cause?: unknown };
  const socketCode = Object(cause).code as string;
  const isOutage = PASSING.test(code ?? "") || NEVER_SENT.includes(socketCode);
  const text = String(Object(code ? thrown : cause).message || socketCode || thrown);
  return {
    kind: isOutage ? "outage" : isRefusal(thrown) ? "refusal" : "unknown",
    code,
    // A driver may quote a URL that it cannot read.
    message: text.replace(/(Connection string: ).*|\S+:\/\/\S+/gs, "$1[URL]"),
  };
}
