// Open transactions on MySQL, through mysql2.

import type { MysqlConnection, MysqlPool } from "../drivers.js";
import { commitOn, inTransactionAlready, lend, type Script } from "./connection.js";
import { asLoss, failure, type Steps } from "./steps.js";

/** MySQL reads only the first comment, and MariaDB only the second. */
const LEVEL = "/*!50720 @@transaction_isolation */ /*M! @@tx_isolation */";
/** For the next transaction only. A dirty read could see a late holder's doomed writes. */
const NO_DIRTY_READS = `SET ${LEVEL} = REPLACE(${LEVEL}, 'UNCOMMITTED', 'COMMITTED')`;
/** A deadlock ends the transaction. With autocommit on, a callback that caught it would write on. */
const HOLD_SETTINGS =
  "SET @fencepost_autocommit = @@autocommit, @fencepost_wait_timeout = @@wait_timeout, " +
  "autocommit = 0";
/** A proxy may have reset the connection at the commit, and its variables with it. */
const RESTORE_SETTINGS =
  "SET autocommit = CAST(COALESCE(@fencepost_autocommit, @@autocommit) AS UNSIGNED), " +
  "wait_timeout = CAST(COALESCE(@fencepost_wait_timeout, @@wait_timeout) AS UNSIGNED), " +
  "@fencepost_autocommit = NULL, @fencepost_wait_timeout = NULL";
const STATUS_IN_TRANSACTION = 1;
const RELEASE = "RELEASE SAVEPOINT fencepost";
const NO_SUCH_SAVEPOINT = 1305;
/** A deadlock, and a lock time-out, which a server may be set to treat alike. */
const ROLLED_BACK = [1213, 1205];

export async function onMysqlPool(pool: MysqlPool, steps: Steps): Promise<void> {
  const connection = await pool.getConnection();
  await onMysql(connection, steps, (isBroken) =>
    isBroken ? connection.destroy() : connection.release(),
  );
}

export async function onMysqlConnection(connection: MysqlConnection, steps: Steps): Promise<void> {
  if (isInTransaction(await connection.query("DO 0"))) throw inTransactionAlready();
  await onMysql(connection, steps);
}

function onMysql(
  connection: MysqlConnection,
  steps: Steps,
  giveBack?: Script["giveBack"],
): Promise<void> {
  const run = async (): Promise<void> => {
    await steps.stamp(async ({ sql, params }) => {
      // The user may have turned autocommit off.
      if (isInTransaction(await connection.query(sql, params))) await connection.query("COMMIT");
    });
    await connection.query(NO_DIRTY_READS);
    // A proxy keeps a client on one connection only inside a transaction, so settings come after.
    await connection.query("START TRANSACTION");
    await connection.query(HOLD_SETTINGS);
    await connection.query("SAVEPOINT fencepost");
    await steps.work(lend(connection, steps)).catch(async (thrown: unknown) => {
      // The error would say that nothing was committed, which holds only if the transaction has
      // lasted, or the server has rolled it back with that very error.
      const errno = await connection.query(RELEASE).then(() => undefined, errnoOf);
      const wasRolledBack = ROLLED_BACK.includes(errnoOf(thrown) ?? 0);
      throw errno === NO_SUCH_SAVEPOINT && !wasRolledBack ? endedInside(thrown) : thrown;
    });
    await check(connection, steps);
  };
  return commitOn(connection, steps, { run, restore: RESTORE_SETTINGS, giveBack });
}

function isInTransaction([reply]: [unknown, unknown]): boolean {
  return ((reply as { serverStatus: number }).serverStatus & STATUS_IN_TRANSACTION) !== 0;
}

async function check(connection: MysqlConnection, steps: Steps): Promise<void> {
  try {
    await connection.query(RELEASE);
    // No setting is local to a transaction here, so the check cannot carry this one itself.
    await connection.query(`SET wait_timeout = ${Math.ceil(steps.idleLimitMs / 1000)}`);
    await connection.query(steps.check.sql, steps.check.params);
  } catch (error) {
    throw errnoOf(error) === NO_SUCH_SAVEPOINT ? endedInside(error) : asLoss(error);
  }
}

/** An ORM keeps the driver's error as the cause. */
function errnoOf(error: unknown): number | undefined {
  const { errno, cause } = Object(error) as { errno?: number; cause?: { errno?: number } };
  return errno ?? cause?.errno;
}

function endedInside(cause: unknown): Error {
  const message =
    "the transaction ended inside the callback, by a deadlock that it caught or by its own " +
    "COMMIT, ROLLBACK or DDL; nothing after that was committed";
  return failure("invalid", message, cause);
}
