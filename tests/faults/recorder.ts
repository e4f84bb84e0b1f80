// Makes one workload's calls as a careful client would, and writes down what came of them.
import { randomInt, randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

import { until } from "../support/index.ts";
import { oneIn, oneOf } from "./chance.ts";
import { type Reply, send } from "./send.ts";
import type { Site } from "./stack.ts";
import type { Call, Operation, Workload } from "./workloads/workload.ts";

const RESEND_PAUSE_MS = 50;
const LONGEST_RESET_DELAY_MS = 40;
const NOTHING_WRITTEN = ["busy", "unavailable", "deadlock"];

export interface Target {
  sites: Site[];
  token: string;
  /** Whether a "sold out" for a call with no key may be stale, and so says nothing. */
  refusesFromCache: boolean;
  /** Told of every send, answered or not. */
  observe(reply: Reply | undefined, wasReset: boolean): void;
}

interface Pending {
  call: Call;
  key: string | undefined;
  called_ms: number;
  /** An earlier send may have taken effect, or may still. */
  isInDoubt: boolean;
}

export class Recorder {
  readonly workload: Workload;
  readonly history: Operation[] = [];
  readonly #target: Target;
  /** Refused on a resend, while the first send could still be waiting for its turn. */
  #undecided: Pending[] = [];

  constructor(workload: Workload, target: Target) {
    this.workload = workload;
    this.#target = target;
  }

  /** Makes a call, and now and then hangs up on it. */
  async attempt(call: Call, site: Site): Promise<void> {
    const resets = !call.isKeyless && oneIn(10);
    await this.#pursue(begin(call), site, resets ? randomInt(LONGEST_RESET_DELAY_MS) : undefined);
  }

  /** Makes a call again and again, until it is accepted or refused. */
  async insist(call: Call, site: Site): Promise<void> {
    await until(`an answer to ${call.path}`, () => this.#pursue(begin(call), site));
  }

  /**
   * Sends the undecided calls again until all of them are refused in a row. The state has then
   * stood still, so a first send that is still on its way would be refused too.
   */
  async settle(): Promise<void> {
    for (;;) {
      const undecided = this.#undecided;
      this.#undecided = [];
      for (const pending of undecided) await this.#pursue(pending, oneOf(this.#target.sites));
      if (this.#undecided.length === undecided.length) return;
    }
  }

  /** Resends while the outcome is in doubt. False if the call has surely had no effect. */
  async #pursue(pending: Pending, firstSite: Site, resetAfterMs?: number): Promise<boolean> {
    const { sites, token, observe } = this.#target;
    const { call } = pending;
    let site = firstSite;
    const sendOnce = async (): Promise<"decided" | "dropped" | undefined> => {
      const sent_ms = performance.now();
      const url = site.worker.directUrl;
      const reply = await send(call, { url, token, key: pending.key, resetAfterMs });
      observe(reply, !reply && resetAfterMs !== undefined);
      if (reply && reply.status < 500) return this.#conclude(pending, reply, sent_ms);
      const wroteNothing = NOTHING_WRITTEN.includes(reply?.answer.code ?? "");
      // It is left out of the history, so the checks fail if it did write.
      if (call.method === "GET" || (wroteNothing && !pending.isInDoubt)) return "dropped";
      pending.isInDoubt = true;
      pending.key ??= reply?.answer.idempotency_key;
      if (!pending.key) return this.#record(call, null, pending.called_ms);
      [site, resetAfterMs] = [oneOf(sites), undefined];
      await sleep(RESEND_PAUSE_MS);
      return undefined;
    };
    return (await until(`the outcome of ${call.path}`, sendOnce, 180_000)) === "decided";
  }

  #conclude(pending: Pending, { answer }: Reply, sent_ms: number): "decided" {
    if (!answer.code) return this.#record(pending.call, answer, pending.called_ms);
    if (pending.isInDoubt) this.#undecided.push(pending);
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
  return { call, key, called_ms: performance.now(), isInDoubt: false };
}
