// One connection, for the length of one transaction.

import { LockError } from "../error.js";
import { asLoss, isIdleTimeout, type Steps } from "./steps.js";

interface Connection {
  query(text: string): Promise<unknown>;
  on(event: "error", listener: (error: Error) => void): unknown;
  off(event: "error", listener: (error: Error) => void): unknown;
}

export interface Script {
  /** Everything up to the commit. Whatever it leaves open on failure is rolled back. */
  run(): Promise<void>;
  /** In place of a plain `ROLLBACK`. */
  rollBack?: (() => Promise<unknown>) | undefined;
  /** A statement that undoes its settings, once the transaction has ended. */
  restore?: string;
  /** Returns a pool's connection. */
  giveBack?: ((isBroken: boolean) => void) | undefined;
}

export async function commitOn(
  connection: Connection,
  steps: Steps,
  script: Script,
): Promise<void> {
  // Without a listener, a connection that fails between queries ends the whole process.
  let breakage: unknown;
  const onBreak = (error: unknown): void => void (breakage ??= error);
  connection.on("error", onBreak);
  try {
    await script.run();
    if (breakage) throw asLoss(breakage);
    await steps.committed(connection.query("COMMIT"));
  } catch (error) {
    if (isIdleTimeout(breakage)) throw asLoss(breakage);
    // A rollback would wait behind a commit that has no reply.
    if (steps.isInDoubt) onBreak(error);
    else await (script.rollBack?.() ?? connection.query("ROLLBACK")).catch(onBreak);
    throw error;
  } finally {
    // After a rollback that failed, turning autocommit back on could commit.
    if (script.restore && (steps.isInDoubt || !breakage)) {
      const restored = connection.query(script.restore).catch(onBreak);
      if (!breakage) await restored;
    }
    // A broken connection can report more than once.
    if (!breakage) connection.off("error", onBreak);
    script.giveBack?.(breakage !== undefined);
  }
}

/**
 * The connection, as the callback gets it. A branch of the callback that outlives it would otherwise
 * write unguarded, or into the next borrower's transaction. So would anyone after a `release`.
 */
export function lend<T extends object>(connection: T, steps: Steps): T {
  const get = (target: T, key: string | symbol): unknown => {
    const member: unknown = Reflect.get(target, key);
    if (typeof member !== "function") return member;
    if (key === "release") return () => undefined;
    if (key !== "query" && key !== "execute") return member;
    const late = "the transaction's callback has ended, so its connection takes no more statements";
    return (...args: unknown[]): unknown =>
      steps.hasCallbackEnded
        ? Promise.reject(new LockError("invalid", late))
        : Reflect.apply(member, target, args);
  };
  return new Proxy(connection, { get });
}

export function inTransactionAlready(): LockError {
  const message =
    "this connection is in a transaction already; to run several at once, give a pool";
  return new LockError("invalid", message);
}
