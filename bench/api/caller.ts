import { Agent, request } from "node:http";

import { LOCAL_VARS } from "../../scripts/lib/local-vars.ts";

export interface Reply {
  status: number;
  text: string;
  tookMs: number;
}

/**
 * Posts JSON over connections that it keeps. It shares the processor with the server, so it uses
 * `node:http`, which takes a fraction of the time that `fetch` does.
 */
export class Caller {
  readonly #port: string;
  readonly #agent = new Agent({ keepAlive: true, maxFreeSockets: Infinity });

  constructor(url: string) {
    this.#port = new URL(url).port;
  }

  post(path: string, body: unknown, idempotencyKey?: string): Promise<Reply> {
    const headers = {
      authorization: `Bearer ${LOCAL_VARS.API_TOKEN}`,
      "content-type": "application/json",
      ...(idempotencyKey && { "idempotency-key": idempotencyKey }),
    };
    const target = { host: "127.0.0.1", port: this.#port, agent: this.#agent };
    const start = performance.now();
    return new Promise((resolve, reject) => {
      const sent = request({ ...target, method: "POST", path, headers }, (response) => {
        let text = "";
        response.setEncoding("utf8").on("data", (piece) => (text += piece));
        response.on("error", reject).on("end", () => {
          resolve({ status: response.statusCode ?? 0, text, tookMs: performance.now() - start });
        });
      });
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
