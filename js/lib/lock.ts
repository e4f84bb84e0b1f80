import { onAbort } from "./abort.js";
import { expect, readFields, readLeaseMs, readMode, readNames } from "./arguments.js";
import { hasCode, LockError, retrace, retraced } from "./error.js";
import { hide } from "./hidden.js";
import { fencingOf, readDialect } from "./transaction/fencing.js";
import type { Dialect, Fencing } from "./transaction/types.js";
import type { AcquiredLock, Lock, LockMode, LockNames } from "./types.js";
import type { GrantHandle } from "./wasm.js";

/** Where the host lacks the symbol, this is the one that compilers fall back on. */
const asyncDispose: typeof Symbol.asyncDispose =
  Symbol.asyncDispose ?? Symbol.for("Symbol.asyncDispose");

/** Owns a grant in WebAssembly's memory, and frees it by releasing or detaching it. */
class Hold {
  #grant: GrantHandle | undefined;
  /** The grant after a release that failed, for the next try. */
  #unreleased: GrantHandle | undefined;
  #loss: Error | undefined;
  #controller: AbortController | undefined;

  constructor(grant: GrantHandle) {
    this.#grant = grant;
  }

  /** The grant, for as long as it is held. */
  grant(): GrantHandle {
    if (this.isHeld() && this.#grant) return this.#grant;
    throw retrace(this.#loss) ?? new LockError("lost", "the lock has been released or detached");
  }

  /** Reads the clock, so it is right even after work that blocked every timer. */
  isHeld(): boolean {
    const loss = this.#loss ?? this.#grant?.loss();
    if (loss) this.#lose(loss);
    return !loss && this.#grant !== undefined;
  }

  /** Made on first use, since it takes a task and a timer. */
  signal(): AbortSignal {
    if (!this.#controller) {
      this.#controller = new AbortController();
      void this.#grant?.ended().then(() => this.isHeld());
    }
    this.isHeld();
    return this.#controller.signal;
  }

  /** Asks the work to end, while the lock is still held. */
  interrupt(reason: unknown): void {
    this.signal();
    this.#controller?.abort(reason);
  }

  async release(): Promise<void> {
    const grant = this.#grant ?? this.#unreleased;
    this.#grant = this.#unreleased = undefined;
    try {
      await grant?.release();
    } catch (error) {
      if (hasCode(error, "lost")) throw retrace(this.#lose(error));
      this.#unreleased = grant;
      throw error;
    } finally {
      if (!this.#unreleased) grant?.dispose();
    }
  }

  /** A release that cannot reach the store is no error here: the work was protected. */
  async leaveScope(): Promise<void> {
    try {
      await this.release();
    } catch (error) {
      if (hasCode(error, "lost")) throw error;
      this.#unreleased?.dispose();
      this.#unreleased = undefined;
    }
  }

  detach(): string {
    const grant = this.grant();
    this.#grant = undefined;
    return grant.detach();
  }

  #lose(loss: Error): Error {
    this.#loss ??= loss;
    this.#controller?.abort(this.#loss);
    return this.#loss;
  }
}

class ScopedLock implements Lock {
  readonly name: string;
  readonly names: readonly string[];
  readonly mode: LockMode;
  readonly fence: number | null;
  readonly fences: Readonly<Record<string, number | null>>;
  declare protected readonly hold: () => Hold;

  constructor(grant: GrantHandle, hold: Hold) {
    const fences = grant.fences();
    [this.name, this.fence] = fences[0];
    this.names = fences.map(([name]) => name);
    this.mode = grant.isShared() ? "shared" : "exclusive";
    this.fences = Object.fromEntries(fences);
    hide(this, "hold", hold);
  }

  get held(): boolean {
    return this.hold().isHeld();
  }

  get signal(): AbortSignal {
    return this.hold().signal();
  }

  async extend(leaseMs: number): Promise<void> {
    const checkedMs = readLeaseMs("the lease", leaseMs);
    await this.hold().grant().extend(checkedMs);
  }

  fencing(dialect: Dialect): Fencing {
    return fencingOf(this.hold().grant(), readDialect(dialect))[0];
  }

  async reenter<T>(names: LockNames, ...rest: unknown[]): Promise<Awaited<T>> {
    const [options, callback] = rest.length < 2 ? [undefined, rest[0]] : rest;
    const checkedNames = readNames(names);
    const isShared = readMode(readFields(options, ["mode"])) === "shared";
    const work = expect("the callback", callback, "function") as (lock: Lock) => T;
    const part = retraced(() => this.hold().grant().reenter(checkedNames, isShared));
    return await runUnder(part, work);
  }
}

export class OwnedLock extends ScopedLock implements AcquiredLock {
  constructor(grant: GrantHandle) {
    super(grant, new Hold(grant));
  }

  release(): Promise<void> {
    return this.hold().release();
  }

  detach(): string {
    return this.hold().detach();
  }

  [asyncDispose](): Promise<void> {
    return this.hold().leaveScope();
  }
}

interface Hooks {
  /** Aborts the lock's signal too. */
  stop?: AbortSignal | undefined;
  /** Runs after the callback has returned. */
  beforeRelease?: () => Promise<void>;
  onLoss?: () => void;
}

/** Runs the callback to its end, and only then releases. A loss outranks whatever it did. */
export async function runUnder<T>(
  grant: GrantHandle,
  callback: (lock: Lock) => T,
  { stop, beforeRelease, onLoss }: Hooks = {},
): Promise<Awaited<T>> {
  const hold = new Hold(grant);
  const stopListening = onAbort(stop, () => hold.interrupt(stop?.reason));
  const leave = (explain: (loss: LockError) => void): Promise<void> => {
    stopListening();
    return hold.leaveScope().catch((loss: LockError) => {
      explain(loss);
      onLoss?.();
      throw loss;
    });
  };
  let value: Awaited<T>;
  try {
    value = await callback(new ScopedLock(grant, hold));
  } catch (thrown) {
    await leave((loss) => {
      // What an aborted signal made the callback throw already leads back to the loss.
      if (thrown !== loss && (thrown as Error | undefined)?.cause !== loss) loss.cause = thrown;
    });
    throw thrown;
  }
  try {
    if (beforeRelease) await beforeRelease();
  } catch (error) {
    throw Object.assign(error as LockError, { value });
  } finally {
    await leave((loss) => (loss.value = value));
  }
  return value;
}
