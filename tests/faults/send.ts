import { once } from "node:events";
import { type IncomingMessage, request } from "node:http";
import { json } from "node:stream/consumers";

import type { Answer, Call } from "./workloads/workload.ts";

const PATIENCE_MS = 60_000;

interface Trace {
  attempts: number;
}

export interface Reply {
  status: number;
  isReplay: boolean;
  answer: Answer;
  trace: Trace | undefined;
}

export interface Sending {
  url: string;
  token: string;
  key: string | undefined;
  /** Hangs up with a TCP reset, this long after the request was written. */
  resetAfterMs: number | undefined;
}

/** Sends a call once, on a connection of its own. Gives nothing if no whole reply came. */
export async function send(call: Call, sending: Sending): Promise<Reply | undefined> {
  const { url, token, key, resetAfterMs } = sending;
  const outgoing = request(url + call.path, {
    method: call.method,
    headers: { authorization: `Bearer ${token}`, ...(key && { "idempotency-key": key }) },
    agent: false,
    signal: AbortSignal.timeout(PATIENCE_MS),
  });
  // An error after the reply's head also ends the reading of its body.
  outgoing.on("error", () => {});
  outgoing.end(JSON.stringify(call.body), () => {
    if (resetAfterMs === undefined) return;
    setTimeout(() => outgoing.socket?.writable && outgoing.socket.resetAndDestroy(), resetAfterMs);
  });
  try {
    const [incoming] = (await once(outgoing, "response")) as [IncomingMessage];
    const status = incoming.statusCode ?? 0;
    const isJson = incoming.headers["content-type"]?.includes("json");
    const body = isJson ? await json(incoming) : void incoming.resume();
    const { trace, ...answer } = (body ?? {}) as Answer & { trace?: Trace };
    return { status, isReplay: "idempotent-replayed" in incoming.headers, answer, trace };
  } catch {
    return undefined;
  }
}
