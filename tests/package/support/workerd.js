import { readdir } from "node:fs/promises";
import { basename, dirname, join } from "node:path";

import { convertV4MiniflareOptions, Miniflare } from "miniflare";

/**
 * Bundles a Worker of the project as `wrangler deploy` would, and runs it in workerd with an empty
 * D1. `directUrl` has no proxy in front, which would hide a caller's disconnect.
 */
export async function startInWorkerd(project, entry, bindings) {
  const outdir = project.path("bundles", entry);
  const args = ["deploy", basename(entry), "--dry-run", "--outdir", outdir];
  await project.tool("wrangler", args, { cwd: dirname(entry) });
  const wasm = (await readdir(outdir)).find((file) => file.endsWith(".wasm"));
  const logs = [];
  const miniflare = new Miniflare(
    convertV4MiniflareOptions({
      host: "127.0.0.1",
      cf: false,
      logRequests: false,
      unsafeTriggerHandlers: true,
      handleStructuredLogs: ({ message }) => void logs.push(message),
      workers: [
        {
          compatibilityDate: "2026-09-01",
          modulesRoot: outdir,
          modules: [
            { type: "ESModule", path: join(outdir, basename(entry).replace(/\.ts$/, ".js")) },
            { type: "CompiledWasm", path: join(outdir, wasm) },
          ],
          bindings,
          d1Databases: ["DB"],
          unsafeDirectSockets: [{ host: "127.0.0.1" }],
        },
      ],
    }),
  );
  return {
    url: (await miniflare.ready).origin,
    directUrl: (await miniflare.unsafeGetDirectURL()).origin,
    database: () => miniflare.getD1Database("DB"),
    logs,
    stop: () => miniflare.dispose(),
  };
}
