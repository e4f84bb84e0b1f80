import { expect, readLeaseMs, readNames } from "./arguments.js";
import { hasCode, LockError } from "./error.js";
import type { AcquiredLock, Lock, LockMode, LockNames } from "./types.js";
import type { Grant } from "./wasm.js";

/** Where the host lacks the symbol, this is the one that compilers fall back on. */
const asyncDispose: typeof Symbol.asyncDispose =
  Symbol.asyncDispose ?? Symbol.for("Symbol.asyncDispose");

/** Owns a grant in WebAssembly's memory, and frees it by releasing or detaching it. */
class Hold {
  #grant: Grant | undefined;
  #loss: Error | undefined;
  #controller: AbortController | undefined;

  constructor(grant: Grant) {
    this.#grant = grant;
  }

  /** The grant, for as long as it is held. */
  grant(): Grant {
    if (this.isHeld() && this.#grant) return this.#grant;
    throw this.#loss ?? new LockError("lost", "the lock has been released or detached");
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

  async release(): Promise<void> {
    const grant = this.#grant;
    this.#grant = undefined;
    try {
      await grant?.release();
    } catch (error) {
      throw hasCode(error, "lost") ? this.#lose(error) : error;
    }
  }

  /** A release that cannot reach the store is no error here: the work was protected. */
  async leaveScope(): Promise<void> {
    try {
      await this.release();
    } catch (error) {
      if (hasCode(error, "lost")) throw error;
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
  readonly #hold: Hold;

  constructor(grant: Grant, hold: Hold) {
    const fences = grant.fences();
    [this.name, this.fence] = fences[0];
    this.names = fences.map(([name]) => name);
    this.mode = grant.isShared() ? "shared" : "exclusive";
    this.fences = Object.fromEntries(fences);
    this.#hold = hold;
  }

  get held(): boolean {
    return this.#hold.isHeld();
  }

  get signal(): AbortSignal {
    return this.#hold.signal();
  }

  async extend(leaseMs: number): Promise<void> {
    const checkedMs = readLeaseMs("the lease", leaseMs);
    await this.#hold.grant().extend(checkedMs);
  }

  async reenter<T>(names: LockNames, callback: (lock: Lock) => T): Promise<Awaited<T>> {
    const checkedNames = readNames(names);
    expect("the callback", callback, "function");
    return await runUnder(this.#hold.grant().reenter(checkedNames), callback);
  }
}

export class OwnedLock extends ScopedLock implements AcquiredLock {
  readonly #hold: Hold;

  constructor(grant: Grant) {
    const hold = new Hold(grant);
    super(grant, hold);
    this.#hold = hold;
  }

  release(): Promise<void> {
    return this.#hold.release();
  }

  detach(): string {
    return this.#hold.detach();
  }

  [asyncDispose](): Promise<void> {
    return this.#hold.leaveScope();
  }
}

/** Runs the callback to its end, and only then releases. A loss outranks whatever it did. */
export async function runUnder<T>(grant: Grant, callback: (lock: Lock) => T): Promise<Awaited<T>> {
  const hold = new Hold(grant);
  let result: Awaited<T>;
  try {
    result = await callback(new ScopedLock(grant, hold));
  } catch (thrown) {
    await hold.leaveScope().catch((loss: LockError) => {
      // What an aborted signal made the callback throw already leads back to the loss.
      if (thrown !== loss && (thrown as Error | undefined)?.cause !== loss) loss.cause = thrown;
      throw loss;
    });
    throw thrown;
  }
  await hold.leaveScope();
  return result;
}
