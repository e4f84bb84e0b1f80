import { explain } from "./problems.ts";
import type { Call, Catalogue, Problem } from "./types.ts";

/** When the server last sent anything, by `performance.now()`. */
export let lastHeardMs = 0;

export function noteHeard(): void {
  lastHeardMs = performance.now();
}

/** A failure in words for the visitor: what happened, and what to do about it. */
export class Failure extends Error {
  readonly title: string;
  /** Of the reply, if there was one. */
  readonly status: number | undefined;

  constructor(title: string, advice: string, status?: number) {
    super(advice);
    this.title = title;
    this.status = status;
  }

  static from(error: unknown): Failure {
    return error instanceof Failure ? error : new Failure("The lab failed", String(error));
  }

  static unreachable(): Failure {
    const advice = `Check that ${location.host} is up and that you are online, then try again.`;
    return new Failure("The server is not answering", advice);
  }

  static refusal(status: number, detail = `it answered with status ${status}`): Failure {
    if (status === 401) {
      const advice = "Start again: the lab will open a new one.";
      return new Failure("The sandbox has expired", advice, status);
    }
    const titles: Record<number, string> = {
      429: "The server's limit was reached",
      503: "The server could not do it",
    };
    return new Failure(titles[status] ?? "The server refused", explain({ detail }), status);
  }
}

/** Sends a call, and gives its response only if that is a success. */
export async function send(call: Call, signal: AbortSignal, token?: string): Promise<Response> {
  const response = await fetch(call.path, {
    method: call.method,
    headers: {
      ...(token && { authorization: `Bearer ${token}` }),
      ...(call.body && { "content-type": "application/json" }),
    },
    body: JSON.stringify(call.body),
    signal,
  }).catch(() => Promise.reject(Failure.unreachable()));
  noteHeard();
  if (response.ok) return response;
  // A proxy in front of the Worker answers with a page of its own.
  const problem: Problem = await response.json().catch(() => ({}));
  if (response.status >= 500 && !problem.detail) throw Failure.unreachable();
  throw Failure.refusal(response.status, problem.detail);
}

export async function fetchCatalogue(signal: AbortSignal): Promise<Catalogue> {
  const response = await send({ method: "GET", path: "/v1/strategies" }, signal);
  const catalogue: Catalogue = await response.json();
  if (catalogue.sandboxes) return catalogue;
  const advice = "The lab works in sandboxes. Set SANDBOXES on this deployment to turn them on.";
  throw new Failure("Sandboxes are off", advice);
}

export function curl({ method, path, body }: Call, token: string): string {
  const quote = (text: string): string => `'${text.replaceAll("'", "'\\''")}'`;
  return [
    `curl -X ${method} ${quote(location.origin + path)}`,
    `-H ${quote(`Authorization: Bearer ${token}`)}`,
    `--json ${quote(JSON.stringify(body))}`,
  ].join(" \\\n  ");
}
