// Open transactions on PostgreSQL, through pg and postgres.js. Nothing that they set outlasts the
// transaction, so they work behind a pool.

import { type PgClient, type PgPool, type PostgresJs, serverCode } from "../drivers.js";
import { commitOn, inTransactionAlready, lend, type Script } from "./connection.js";
import { asLoss, failure, overtaken, type Send, type Steps } from "./steps.js";

/**
 * A commit runs the query of such a cursor, which fails. So the callback cannot commit without the
 * check, as an ORM's nested `transaction` would. If it has rolled back, the cursor is gone.
 */
const FORBID_COMMIT =
  "DECLARE fencepost NO SCROLL CURSOR WITH HOLD FOR " +
  "SELECT CAST(concat('the callback of locks.transaction must not commit') AS INTEGER)";
const ALLOW_COMMIT = "CLOSE fencepost";
/** The two times are the same in the first statement of a transaction, and only there. */
const IN_TRANSACTION = "SELECT 1 WHERE now() <> statement_timestamp()";

export async function onPgPool(pool: PgPool, steps: Steps): Promise<void> {
  const client = await pool.connect();
  await onPg(client, steps, (isBroken) => client.release(isBroken));
}

export async function onPgClient(client: PgClient, steps: Steps): Promise<void> {
  if ((await client.query(IN_TRANSACTION)).rows.length > 0) throw inTransactionAlready();
  await onPg(client, steps);
}

function onPg(client: PgClient, steps: Steps, giveBack?: Script["giveBack"]): Promise<void> {
  const send: Send = ({ sql, params }) => client.query(sql, params);
  const run = async (): Promise<void> => {
    await steps.stamp(send);
    await client.query("BEGIN");
    await workAndCheck(send, lend(client, steps), steps);
  };
  // pg drops a statement whose `query_timeout` passes while it waits. A pool's connection can then be
  // closed, but the user's own would stay in the transaction.
  const patiently = { text: "ROLLBACK", query_timeout: 2 ** 31 - 1 };
  const rollBack = giveBack ? undefined : () => client.query(patiently as never);
  return commitOn(client, steps, { run, rollBack, giveBack });
}

export async function onPostgresJs(sql: PostgresJs, steps: Steps): Promise<void> {
  await steps.stamp((query) => sql.unsafe(query.sql, query.params));
  let onChecked = (): void => undefined;
  const checked = new Promise<void>((resolve) => (onChecked = resolve));
  let work: Promise<void> | undefined;
  // The driver sends the commit itself, once this has returned.
  const ended = sql.begin(async (tx) => {
    await (work = workAndCheck((query) => tx.unsafe(query.sql, query.params), tx, steps));
    onChecked();
  });
  try {
    await Promise.race([checked, ended]);
  } catch (error) {
    // A lost connection ends `begin` at once, but the lock must outlast the callback.
    await work?.catch(() => undefined);
    throw error;
  }
  await steps.committed(ended);
}

function endedInside(cause: unknown): Error {
  return failure("invalid", "the callback ended the transaction itself", cause);
}

async function workAndCheck(send: Send, tx: unknown, steps: Steps): Promise<void> {
  await send({ sql: FORBID_COMMIT, params: [] });
  await steps.work(tx).catch(async (thrown: unknown) => {
    // The error would say that nothing was committed, which holds only if the transaction has lasted.
    const code = await send({ sql: ALLOW_COMMIT, params: [] }).then(() => undefined, serverCode);
    throw code === "34000" ? endedInside(thrown) : thrown;
  });
  try {
    await send({ sql: ALLOW_COMMIT, params: [] });
    await send(steps.check);
  } catch (error) {
    switch (serverCode(error)) {
      case "40001":
        throw overtaken(error);
      case "25P02":
        throw failure("invalid", "nothing was committed: the callback caught a SQL error", error);
      case "34000":
        throw endedInside(error);
      default:
        throw asLoss(error);
    }
  }
}
