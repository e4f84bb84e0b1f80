// Makes one workload's calls as a careful client would, and writes down what came of them.
import { randomInt, randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

import { type Api, until } from "../support/index.ts";
import { oneIn, oneOf } from "./chance.ts";
import type { Evidence } from "./checks.ts";
import type { Observations } from "./observations.ts";
import { type Reply, send } from "./send.ts";
import type { Call, Operation, Workload } from "./workloads/workload.ts";

const RESEND_PAUSE_MS = 50;
const LONGEST_RESET_DELAY_MS = 40;
const NOTHING_WRITTEN = ["busy", "unavailable", "deadlock"];

export interface Target {
  /** Of the hosts, any of which may get a resend. */
  urls: string[];
  token: string;
  /** Whether a "sold out" for a call with no key may be stale, and so says nothing. */
  refusesFromCache: boolean;
  observations: Observations;
}

interface Pending {
  call: Call;
  key: string | undefined;
  called_ms: number;
  /** An earlier send may have taken effect, or may still. */
  isInDoubt: boolean;
  /** An earlier send got no reply, so it may not have reached its host yet. */
  mayArriveLate: boolean;
  wasRefused?: boolean;
}

export class Recorder {
  readonly workload: Workload;
  readonly history: Operation[] = [];
  readonly #target: Target;
  /** Refused on a resend, which binds no send that has yet to arrive. */
  #undecided: Pending[] = [];

  constructor(workload: Workload, target: Target) {
    this.workload = workload;
    this.#target = target;
  }

  /** Makes a call, and now and then hangs up on it. */
  async attempt(call: Call, url: string): Promise<void> {
    const resets = !call.isKeyless && oneIn(10);
    await this.#pursue(begin(call), url, resets ? randomInt(LONGEST_RESET_DELAY_MS) : undefined);
  }

  /** Makes a call again and again, until it is accepted or refused. */
  async insist(call: Call, url: string): Promise<void> {
    await until(`an answer to ${call.path}`, () => this.#pursue(begin(call), url));
  }

  /** Ends the history with a read of everything, and has `api` list the rows. */
  async gather(api: Api): Promise<Evidence> {
    const { workload, history } = this;
    await this.#settle();
    for (const read of workload.reads) await this.insist(read, oneOf(this.#target.urls));
    return { workload, history, storedRows: await workload.storedRows(api) };
  }

  /**
   * Sends the undecided calls again until all of them are refused in a row. The state has then
   * stood still, so a first send that is still on its way would be refused too.
   */
  async #settle(): Promise<void> {
    for (;;) {
      const undecided = this.#undecided;
      this.#undecided = [];
      for (const pending of undecided) await this.#pursue(pending, oneOf(this.#target.urls));
      if (this.#undecided.length === undecided.length) return;
    }
  }

  /** Resends while the outcome is in doubt. False if the call has surely had no effect. */
  async #pursue(pending: Pending, firstUrl: string, resetAfterMs?: number): Promise<boolean> {
    const { urls, token, observations } = this.#target;
    const { call } = pending;
    let url = firstUrl;
    const sendOnce = async (): Promise<"decided" | "dropped" | undefined> => {
      const sent_ms = performance.now();
      const reply = await send(call, { url, token, key: pending.key, resetAfterMs });
      observations.note(call, reply, !reply && resetAfterMs !== undefined);
      if (reply && reply.status < 500) return this.#conclude(pending, reply, sent_ms);
      const wroteNothing = NOTHING_WRITTEN.includes(reply?.answer.code ?? "");
      // It is left out of the history, so the checks fail if it did write.
      if (call.method === "GET" || (wroteNothing && !pending.isInDoubt)) return "dropped";
      pending.isInDoubt = true;
      pending.mayArriveLate ||= !reply;
      pending.key ??= reply?.answer.idempotency_key;
      if (!pending.key) return this.#record(call, null, pending.called_ms);
      [url, resetAfterMs] = [oneOf(urls), undefined];
      await sleep(RESEND_PAUSE_MS);
      return undefined;
    };
    return (await until(`the outcome of ${call.path}`, sendOnce, 180_000)) === "decided";
  }

  #conclude(pending: Pending, { answer, isReplay }: Reply, sent_ms: number): "decided" {
    // Accepted afresh after a refusal, it took effect in this send. Dated from its first, it would
    // overlap the rest of the run, and each such call doubles the checker's work.
    const called_ms = pending.wasRefused && !isReplay ? sent_ms : pending.called_ms;
    if (!answer.code) return this.#record(pending.call, answer, called_ms);
    pending.wasRefused = true;
    if (pending.mayArriveLate) this.#undecided.push(pending);
    if (!pending.key && this.#target.refusesFromCache && pending.call.isKeyless) return "decided";
    return this.#record(pending.call, answer, sent_ms);
  }

  #record({ request }: Call, answer: Operation["answer"], called_ms: number): "decided" {
    const returned_ms = answer ? performance.now() : Number.MAX_SAFE_INTEGER;
    this.history.push({ request, answer, called_ms, returned_ms });
    return "decided";
  }
}

function begin(call: Call): Pending {
  const key = call.method === "GET" || call.isKeyless ? undefined : randomUUID();
  return { call, key, called_ms: performance.now(), isInDoubt: false, mayArriveLate: false };
}
