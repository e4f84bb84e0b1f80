import { Agent, request } from "node:http";

import { LOCAL_VARS } from "../../scripts/lib/local-vars.ts";

const SILENCE_MS = 120_000;

export interface Reply {
  status: number;
  /** A problem's. */
  code?: string;
  retryAfter?: string;
  text: string;
  tookMs: number;
}

/**
 * Sends requests over connections that it keeps. It shares the processor with the server, so it uses
 * `node:http`, which takes a fraction of the time that `fetch` does.
 */
export class Caller {
  readonly #port: string;
  // It closes an idle connection before workerd does, at 5 s, which could cross a request.
  readonly #agent = new Agent({ keepAlive: true, maxFreeSockets: Infinity, timeout: 1000 });

  constructor(url: string) {
    this.#port = new URL(url).port;
  }

  get(path: string): Promise<Reply> {
    return this.#send("GET", path);
  }

  post(path: string, body: unknown, idempotencyKey?: string): Promise<Reply> {
    return this.#send("POST", path, body, idempotencyKey);
  }

  #send(method: string, path: string, body?: unknown, idempotencyKey?: string): Promise<Reply> {
    const headers = {
      authorization: `Bearer ${LOCAL_VARS.API_TOKEN}`,
      "content-type": "application/json",
      ...(idempotencyKey && { "idempotency-key": idempotencyKey }),
    };
    const target = { host: "127.0.0.1", port: this.#port, agent: this.#agent, timeout: SILENCE_MS };
    const start = performance.now();
    return new Promise((resolve, reject) => {
      const sent = request({ ...target, method, path, headers }, (response) => {
        let text = "";
        response.setEncoding("utf8").on("data", (piece) => (text += piece));
        response.on("error", reject).on("end", () => {
          const { statusCode: status = 0, headers } = response;
          const isProblem = headers["content-type"]?.startsWith("application/problem+json");
          const code = isProblem ? JSON.parse(text).code : undefined;
          const tookMs = performance.now() - start;
          resolve({ status, code, retryAfter: headers["retry-after"], text, tookMs });
        });
      });
      sent.on("timeout", () => sent.destroy(new Error(`no reply in ${SILENCE_MS} ms`)));
      sent.on("error", reject).end(JSON.stringify(body));
    });
  }

  /** Gives `use` a caller, and closes its connections afterwards. */
  static async with<T>(url: string, use: (caller: Caller) => Promise<T>): Promise<T> {
    const caller = new Caller(url);
    try {
      return await use(caller);
    } finally {
      caller.#agent.destroy();
    }
  }
}

export function expectStatus(reply: Reply, ...statuses: number[]): Reply {
  if (statuses.includes(reply.status)) return reply;
  throw new Error(`expected ${statuses.join(" or ")}, and got ${reply.status} ${reply.text}`);
}
