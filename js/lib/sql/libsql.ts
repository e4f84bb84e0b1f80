import { isMissingTable, type LibsqlClient, type Query } from "../drivers.js";
import type { Run } from "./adapter.js";

type Results = { rows: ArrayLike<unknown>[] }[];

/** As much of the client as locks use. */
interface Client {
  protocol: string;
  execute(sql: string): Promise<{ rows: { file?: unknown }[] }>;
  batch(statements: object[], mode: "write"): Promise<Results>;
  transaction(mode: "deferred"): Promise<{
    executeMultiple(sql: string): Promise<void>;
    batch(statements: object[]): Promise<Results>;
    commit(): Promise<void>;
    close(): void;
  }>;
}

export function overLibsql(given: LibsqlClient): Run {
  const client = given as unknown as Client;
  let isOnDisk = client.protocol === "file" ? undefined : false;
  let previous: Promise<unknown> | undefined;
  const send = async (statements: object[]): Promise<Results> => {
    isOnDisk ??= Boolean((await client.execute("PRAGMA database_list")).rows[0]?.file);
    if (!isOnDisk) return await client.batch(statements, "write");
    // One at a time, so as to take one of the client's connections and not all.
    const run = (): Promise<Results> => onDisk(client, statements);
    return await (previous = Promise.resolve(previous).then(run, run));
  };
  // Over HTTP, a framework's `fetch` would otherwise answer a repeated poll from its cache.
  const unique = ({ sql, params }: Query): object => ({
    sql: `${sql} /* ${Math.random()} */`,
    args: params,
  });
  return async (statements) => {
    const results = await send(statements.map(unique));
    return results.map(({ rows }) => rows.map((row) => Array.from(row)));
  };
}

/**
 * The library never resets a prepared statement that has met SQLITE_BUSY. Until that is garbage-
 * collected, its connection cannot commit and may keep the file locked. So the file's lock is taken
 * by `executeMultiple`, which prepares nothing, and exclusively, so that no later step can be busy.
 */
async function onDisk(client: Client, statements: object[]): Promise<Results> {
  const transaction = await client.transaction("deferred");
  try {
    // Each call does its work before it returns, so no code of the user's finds the file locked.
    // If the first fails, there is no transaction, and the others refuse to run.
    const [, results] = await Promise.all([
      transaction.executeMultiple("ROLLBACK; BEGIN EXCLUSIVE"),
      transaction.batch(statements).catch(asInconclusive),
      transaction.commit(),
    ]);
    return results;
  } finally {
    transaction.close();
  }
}

/** The commit has not waited for the batch, so the statements before one that failed may stand. */
function asInconclusive(error: Error): never {
  if (isMissingTable(error)) throw error;
  throw Object.assign(new Error(error.message), { code: "SQLITE_UNKNOWN" });
}
