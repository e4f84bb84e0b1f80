// The host under test in tests/api. `scripts/test` runs each of those files once for each.
import { NativeServer } from "./native-server.ts";
import { Worker, type WorkerOptions } from "./worker.ts";

const name = process.env.FENCEPOST_HOST ?? "worker";
if (name !== "worker" && name !== "server") {
  throw new Error(`FENCEPOST_HOST takes worker or server, and not "${name}"`);
}

export const isWorker = name === "worker";

/** A server takes only `vars`. Its SQLite file stands for D1. */
export function startHost(options: WorkerOptions = {}): Promise<Worker | NativeServer> {
  return isWorker ? Worker.start(options) : NativeServer.start({ vars: options.vars });
}

/** The options of a test that a server skips, with the reason in its report. */
export function workerOnly(reason: string): { skip: string | false } {
  return { skip: !isWorker && `only on the Worker: ${reason}` };
}
