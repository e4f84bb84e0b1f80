// One client of the lock. It has a thread to itself, so that it can be frozen for real.

import { type AcquiredLock, type LockError, Locks } from "fencepost";

import { Failure } from "../api/http.ts";
import { Sandbox } from "../api/sandbox.ts";
import { type Command, Gate, LEASE_MS, type Report } from "./messages.ts";
import { FencedRecord } from "./record.ts";

class Client {
  readonly #locks: Locks;
  readonly #record: FencedRecord;
  #lock: AcquiredLock | undefined;
  #wait = new AbortController();
  #work = Promise.resolve();

  constructor(token: string) {
    this.#locks = Locks.service({ url: location.origin, token });
    this.#record = new FencedRecord(new Sandbox(token, new AbortController().signal));
  }

  /** One command at a time: of two writes in flight, the record would refuse one. */
  obey({ action, gate }: Command): void {
    if (action === "rest") this.#wait.abort();
    this.#work = this.#work
      .then(() => this[action](gate))
      .catch((error: unknown) => this.#explain(failed(error)));
  }

  async queue(): Promise<void> {
    const { signal } = (this.#wait = new AbortController());
    const lock = (this.#lock = await this.#locks
      .acquire("record", { leaseMs: LEASE_MS, signal })
      .catch((error: unknown) => (signal.aborted ? undefined : Promise.reject(error))));
    if (!lock) return;
    const fence = lock.fence ?? 0;
    if (!(await this.#record.stamp(fence))) return this.#giveUp(fence);
    report({ kind: "granted", fence });
    const onLoss = (): void => void this.#explain({ kind: "lost", fence });
    if (lock.signal.aborted) onLoss();
    else lock.signal.addEventListener("abort", onLoss);
  }

  /** It does not ask whether it still has the lock: a pause could come just after the answer. */
  async write(): Promise<void> {
    const fence = this.#lock?.fence ?? 0;
    if (await this.#record.write(fence)) report({ kind: "accepted", isLate: !this.#lock?.held });
    else await this.#giveUp(fence);
  }

  /** Blocks the thread, and with it the renewals, as a long garbage collection would. */
  freeze(gate: Command["gate"]): void {
    Atomics.wait(gate, 0, Gate.FROZEN);
  }

  wake(): Promise<void> {
    return this.write();
  }

  async release(): Promise<void> {
    await this.#letGo();
    report({ kind: "left" });
  }

  rest(): Promise<void> {
    return this.release();
  }

  /** After a refusal, a lease that lived on would keep the others out for nothing. */
  async #giveUp(fence: number): Promise<void> {
    report({ kind: "refused", fence, stamp: await this.#record.readStamp() });
    await this.#letGo();
  }

  async #letGo(): Promise<void> {
    const lock = this.#lock;
    this.#lock = undefined;
    await lock?.release().catch((error: LockError) => {
      if (error.code !== "lost") throw error;
    });
  }

  /** Reports bad news, or what lies behind it if the sandbox as a whole has stopped answering. */
  async #explain(news: Report): Promise<void> {
    report(await this.#record.readStamp().then(() => news, failed));
  }
}

function report(news: Report): void {
  postMessage(news);
}

function failed(error: unknown): Report {
  const { title, message } = Failure.from(error);
  return { kind: "failed", title, advice: message };
}

let client: Client | undefined;

addEventListener("message", ({ data }: MessageEvent<Command>) => {
  (client ??= new Client(data.token)).obey(data);
});
report({ kind: "ready" });
