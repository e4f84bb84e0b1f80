// Locally, D1 lives inside a workerd process. Here it gets one of its own, so that two Workers can
// share it, and so that it can be killed, paused and cut off like any other database.
import type { RemoteProxyConnectionString, V4WorkerOptions } from "miniflare";

import { Worker, type WorkerOptions } from "./worker.ts";

// Answers what the D1 binding sends for a batch, which is all that Fencepost asks of it.
const RELAY = `export default {
  async fetch(request, { DB }) {
    const batch = (await request.json()).map(({ sql, params }) => DB.prepare(sql).bind(...params));
    const refusal = (error) => ({ success: false, error: error.cause?.message ?? error.message });
    return Response.json(await DB.batch(batch).catch(refusal));
  },
};`;

/** For `WorkerOptions.adjust`: has the isolate serve its D1 at `directUrl`. */
export function servingD1(isolate: V4WorkerOptions): V4WorkerOptions {
  const { name, compatibilityDate, d1Databases, unsafeDirectSockets } = isolate;
  return {
    name,
    compatibilityDate,
    d1Databases,
    unsafeDirectSockets,
    modules: true,
    script: RELAY,
  };
}

/** A migrated D1, served at `directUrl`. */
export function startD1(): Promise<Worker> {
  return Worker.start({ adjust: servingD1 });
}

/** Makes a Worker use the D1 that is served at `url`. */
export function usingD1(url: string): WorkerOptions {
  const remoteProxyConnectionString = new URL(url) as RemoteProxyConnectionString;
  const d1Databases = { DB: { id: "shared", remoteProxyConnectionString } };
  return { migrate: false, adjust: (isolate) => ({ ...isolate, d1Databases }) };
}
