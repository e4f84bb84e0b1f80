// What a transaction does on every driver, and what each failure means.

import { isMissingTable, isRefusal, type Query, serverCode } from "../drivers.js";
import { LockError } from "../error.js";
import type { Lock } from "../types.js";
import { Client, type GrantHandle } from "../wasm.js";
import { fencingOf } from "./fencing.js";
import type { Dialect, Fencing } from "./types.js";

/** Twice as long as D1 lets a batch run. */
const COMMIT_TIMEOUT_MS = 60_000;
/** For how long a statement is sent again while it collides with other writers. */
const COLLISIONS_MS = 5_000;
const LONGEST_PAUSE_MS = 50;
/** A conflict between snapshots, a deadlock, and a file that another process is writing. */
const COLLISION = /^(40001|40P01|SQLITE_BUSY)$/;

export type Send = (query: Query) => PromiseLike<unknown>;

/** The steps of one transaction, under a lock that is held. */
export class Steps {
  readonly check: Query;
  readonly idleLimitMs: number;
  readonly #fencing: Fencing;
  readonly #dialect: Dialect;
  readonly #isSweepDue: boolean;
  readonly #lock: Lock;
  readonly #callback: (tx: never, lock: Lock) => unknown;
  /** What the callback returned. */
  value: unknown;
  /** Whether the commit was sent and not confirmed. */
  isInDoubt = false;
  hasCallbackEnded = false;

  constructor(
    grant: GrantHandle,
    lock: Lock,
    dialect: Dialect,
    callback: (tx: never, lock: Lock) => unknown,
  ) {
    [this.#fencing, this.idleLimitMs] = fencingOf(grant, dialect);
    this.check = this.#fencing.check;
    this.#dialect = dialect;
    this.#isSweepDue = grant.isSweepDue();
    this.#lock = lock;
    this.#callback = callback;
  }

  /** `send` must commit each statement by itself. */
  async stamp(send: Send): Promise<void> {
    const stamp = (): Promise<unknown> => resending(() => send(this.#fencing.stamp));
    try {
      await stamp();
    } catch (error) {
      if (!isMissingTable(error)) throw error;
      const create = { sql: Client.schema(this.#dialect), params: [] };
      await resending(() => send(create)).catch((cause: unknown) => {
        const advice = "run Locks.schema(dialect) in a migration";
        throw failure("unavailable", `fencepost_fences could not be made; ${advice}`, cause);
      });
      await stamp();
    }
    if (this.#isSweepDue) await send(this.#fencing.sweep).then(undefined, () => undefined);
  }

  /** Runs the callback. One that has heard of a loss may have stopped half-way, so that fails. */
  async work(tx: unknown): Promise<void> {
    this.#throwIfLost();
    try {
      this.value = await this.#callback(tx as never, this.#lock);
    } finally {
      this.hasCallbackEnded = true;
    }
    this.#throwIfLost();
  }

  /** Waits for the reply to a commit, but not for ever. */
  async committed(reply: PromiseLike<unknown>): Promise<void> {
    let timer: ReturnType<typeof setTimeout> | undefined;
    const silence = new Promise((_, reject) => {
      const error = (): Error => new Error(`no reply in ${COMMIT_TIMEOUT_MS} ms`);
      timer = setTimeout(() => reject(error()), COMMIT_TIMEOUT_MS);
    });
    try {
      await Promise.race([reply, silence]);
    } catch (error) {
      if (isIdleTimeout(error) || isRefusal(error)) throw asLoss(error);
      this.isInDoubt = true;
      const unknown = failure("outcome_unknown", "the commit was sent and not confirmed", error);
      throw Object.assign(unknown, { value: this.value });
    } finally {
      clearTimeout(timer);
    }
  }

  #throwIfLost(): void {
    if (!this.#lock.held) throw this.#lock.signal.reason;
  }
}

/** `lost` if the error shows that the holder was overtaken or too slow, and else the error itself. */
export function asLoss(error: unknown): unknown {
  if (isIdleTimeout(error)) {
    return failure("lost", "nothing was committed: the holder stalled before its commit", error);
  }
  return messageOf(error).includes("fencepost_lease") ? overtaken(error) : error;
}

export function overtaken(cause: unknown): LockError {
  const message = "nothing was committed: a later holder of the lock has stamped fencepost_fences";
  return Object.assign(new LockError("lost", message), { cause });
}

export function failure(code: LockError["code"], message: string, cause: unknown): LockError {
  return Object.assign(new LockError(code, `${message} (${messageOf(cause)})`), { cause });
}

/** Sends a whole transaction again, for a while, if it collided with another writer. */
export async function resending<T>(send: () => PromiseLike<T>): Promise<T> {
  for (let waitedMs = 0; ;) {
    try {
      return await send();
    } catch (error) {
      if (waitedMs > COLLISIONS_MS || !COLLISION.test(serverCode(error) ?? "")) throw error;
    }
    const pauseMs = 1 + Math.random() * Math.min(waitedMs, LONGEST_PAUSE_MS);
    await new Promise((resolve) => setTimeout(resolve, pauseMs));
    waitedMs += pauseMs;
  }
}

/** The server has ended the connection, and so rolled back, before it read the commit. */
export function isIdleTimeout(error: unknown): boolean {
  // postgres.js keeps the server's last words as the cause.
  const { cause, errno } = Object(error) as { cause?: unknown; errno?: number };
  return serverCode(cause ?? error) === "25P03" || errno === 4031;
}

function messageOf(error: unknown): string {
  return String((error as Error | undefined)?.message ?? error);
}
