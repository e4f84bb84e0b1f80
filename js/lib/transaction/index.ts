// `transaction`: the user's callback, between the stamp and the check that the core writes.

import { expect, readNames, readTerms, wrongType } from "../arguments.js";
import { batcher, type Driver, recognise } from "../drivers.js";
import { hasCode, LockError } from "../error.js";
import { type Backend, whenGranted } from "../granting.js";
import { runUnder } from "../lock.js";
import type { Lock } from "../types.js";
import type { GrantHandle } from "../wasm.js";
import { inBatch } from "./batch.js";
import { inTransactionAlready } from "./connection.js";
import { onMysqlConnection, onMysqlPool } from "./mysql.js";
import { onPgClient, onPgPool, onPostgresJs } from "./postgres.js";
import { Steps } from "./steps.js";
import type { Dialect } from "./types.js";

/** Single connections that are in use. Two that start together would both find theirs idle. */
const inUse = new WeakSet<object>();

export async function transaction(
  backend: Backend,
  names: unknown,
  database: unknown,
  options: unknown,
  callback: (tx: never, lock: Lock) => unknown,
): Promise<unknown> {
  const driver = recognise(database);
  if (!driver) {
    throw wrongType(
      "the database must be a client of pg, postgres.js, mysql2, D1, libSQL or Neon, outside any " +
        "transaction; for an ORM, use lock.fencing()",
    );
  }
  expect("the callback", callback, "function");
  // A busy lock rejects even with `ifAvailable`: to resolve is to say that the commit stands.
  const terms = { ...readTerms(options), ifAvailable: false };
  if (terms.shared || (terms.permits ?? 1) > 1) {
    throw new LockError("invalid", "a transaction needs an exclusive lock");
  }
  const [dialect, run] = route(driver, database as object);

  return await whenGranted(backend, readNames(names), terms, async (grant) => {
    let outcome: Promise<unknown> | undefined;
    const commit = async (lock: Lock): Promise<unknown> => {
      const steps = new Steps(grant as GrantHandle, lock, dialect, callback);
      await run(steps);
      return steps.value;
    };
    try {
      return await runUnder(grant as GrantHandle, (lock) => (outcome = commit(lock)));
    } catch (loss) {
      // The lease was lost, or else this is the outcome. `lost` says that nothing was committed,
      // so it outranks neither a commit nor an error that may have left one.
      return await outcome?.catch((error: unknown) => {
        throw hasCode(error, "outcome_unknown") || hasCode(error, "invalid") ? error : loss;
      });
    }
  });
}

function route(driver: Driver, given: object): [Dialect, (steps: Steps) => Promise<void>] {
  switch (driver.kind) {
    case "pg-pool":
      return ["postgres", (steps) => onPgPool(driver.client, steps)];
    case "pg-client":
      return ["postgres", (steps) => alone(given, () => onPgClient(driver.client, steps))];
    case "postgres.js":
      return ["postgres", (steps) => onPostgresJs(driver.client, steps)];
    case "mysql-pool":
      return ["mysql", (steps) => onMysqlPool(driver.client, steps)];
    case "mysql-connection":
      return ["mysql", (steps) => alone(given, () => onMysqlConnection(driver.client, steps))];
    case "neon":
      return ["postgres", (steps) => inBatch(batcher(driver), steps)];
    case "d1":
    case "libsql":
      return ["sqlite", (steps) => inBatch(batcher(driver), steps)];
  }
}

async function alone(connection: object, use: () => Promise<void>): Promise<void> {
  if (inUse.has(connection)) throw inTransactionAlready();
  inUse.add(connection);
  try {
    await use();
  } finally {
    inUse.delete(connection);
  }
}
