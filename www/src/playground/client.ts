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

  constructor(token: string) {
    this.#locks = Locks.service({ url: location.origin, token });
    this.#record = new FencedRecord(new Sandbox(token, new AbortController().signal));
  }

  async queue(): Promise<void> {
    report({ kind: "waiting" });
    const lock = (this.#lock = await this.#locks.acquire("record", { leaseMs: LEASE_MS }));
    lock.signal.addEventListener("abort", () => {
      if (this.#lock === lock) void this.explain({ kind: "lost" });
    });
    const fence = lock.fence ?? 0;
    if (await this.#record.stamp(fence)) report({ kind: "granted", fence });
    else await this.#reportRefusal(fence);
  }

  /** It does not ask whether it still has the lock: a pause could come just after the answer. */
  async write(): Promise<void> {
    const fence = this.#lock?.fence ?? 0;
    if (await this.#record.write(fence)) report({ kind: "wrote", fence });
    else await this.#reportRefusal(fence);
  }

  /** Blocks the thread, and with it the renewals, as a long garbage collection would. */
  async freeze(gate: Command["gate"]): Promise<void> {
    Atomics.store(gate, 0, Gate.FROZEN);
    report({ kind: "frozen" });
    Atomics.wait(gate, 0, Gate.FROZEN);
    report({ kind: "woke" });
    await this.write();
  }

  async release(): Promise<void> {
    const lock = this.#lock;
    this.#lock = undefined;
    report({ kind: "released" });
    await lock?.release().catch((error: LockError) => {
      if (error.code !== "lost") throw error;
    });
  }

  /** Reports bad news, or what lies behind it if the sandbox as a whole has stopped answering. */
  async explain(news: Report): Promise<void> {
    report(await this.#record.readStamp().then(() => news, failed));
  }

  async #reportRefusal(fence: number): Promise<void> {
    report({ kind: "refused", fence, stamp: await this.#record.readStamp() });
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

addEventListener("message", async ({ data: { action, token, gate } }: MessageEvent<Command>) => {
  client ??= new Client(token);
  try {
    await client[action](gate);
  } catch (error) {
    await client.explain(failed(error));
  }
});
report({ kind: "ready" });
