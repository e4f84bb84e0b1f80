// Runs workerd for the Rust tests until standard input closes, and prints its URL.
// "worker" is the Fencepost Worker; "d1" only runs the SQL batches that are posted to it.
import { text } from "node:stream/consumers";

import { convertV4MiniflareOptions, Miniflare } from "miniflare";

import { Worker } from "../support/worker.ts";

async function runBatch(request, { DB }) {
  const { statements } = await request.json();
  const replies = DB.batch(statements.map(({ sql, params }) => DB.prepare(sql).bind(...params)));
  const result = ({ meta, results }) => ({ ...meta, rows: results.map(Object.values) });
  return replies.then(
    (all) => Response.json(all.map(result)),
    (error) => Response.json(error.message),
  );
}

async function startD1() {
  const miniflare = new Miniflare(
    convertV4MiniflareOptions({
      host: "127.0.0.1",
      port: 0,
      cf: false,
      logRequests: false,
      compatibilityDate: "2026-09-01",
      modules: true,
      script: `export default { fetch: ${runBatch} };`,
      d1Databases: ["DB"],
    }),
  );
  return { url: (await miniflare.ready).origin, stop: () => miniflare.dispose() };
}

const server = await (process.argv[2] === "d1" ? startD1() : Worker.start());
console.log(server.url);
await text(process.stdin);
await server.stop();
