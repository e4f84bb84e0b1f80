// What the clients of a run met: how often each thing, and what none should ever meet.
import type { Violation } from "./checks.ts";
import type { Reply } from "./send.ts";
import type { Call } from "./workloads/workload.ts";

const NOTEWORTHY = ["edit", "delete", "deposit", "withdraw", "transaction"];

export class Observations {
  readonly violations: Violation[] = [];
  readonly counts: Record<string, number> = {};

  /** Takes note of one send, answered or not. */
  note({ method, request }: Call, reply: Reply | undefined, wasReset: boolean): void {
    if (!reply) return this.#count(wasReset ? "reset by the client" : "unanswered");
    const { status, answer, trace, isReplay } = reply;
    if (trace && trace.attempts > 1) this.#count("decided again");
    if (isReplay) this.#count("replayed");
    const detail = `${status} ${JSON.stringify(answer)}`;
    // A SKU may have been deleted. Whether it had been is for its model to say.
    const isRefusal = status === 409 || answer.code === "not_found";
    if (status < 300 && NOTEWORTHY.includes(request.kind)) this.#count(`${request.kind} accepted`);
    if (answer.step) this.#count("refused at a later step");
    if (status < 300) this.#count(method === "GET" ? "reads" : "writes accepted");
    else if (isRefusal) this.#count(method === "GET" ? "reads" : "writes refused");
    else if (answer.code === "deadlock") this.violations.push({ kind: "deadlock", detail });
    else if (status === 503) this.#count(`${answer.code}`);
    else this.violations.push({ kind: "unexpected reply", detail });
  }

  #count(event: string): void {
    this.counts[event] = (this.counts[event] ?? 0) + 1;
  }
}
