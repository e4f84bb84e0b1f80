import type { ChildProcess } from "node:child_process";
import { subscribe } from "node:diagnostics_channel";
import { EventEmitter, once } from "node:events";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

import type { Miniflare, MiniflareOptions, V4WorkerOptions } from "miniflare";

import { LOCAL_VARS } from "../../scripts/lib/local-vars.ts";
import { readMigrations } from "../../scripts/lib/migrations.ts";
import { claimablePort } from "../../scripts/lib/ports.ts";
import { fromRoot } from "../../scripts/lib/root.ts";
import { Api } from "./api.ts";

export interface WorkerOptions {
  /** Added to wrangler.toml's variables and the local ones; `undefined` removes one. */
  vars?: Record<string, string | undefined>;
  /** Adds a second isolate with the same storage, bound as `PEER`. */
  peer?: boolean;
  /** Connection strings by Hyperdrive binding. */
  hyperdrives?: Record<string, string>;
  /** Where D1 and the Durable Objects are kept. By default, a directory that `stop` removes. */
  state?: string;
  /** False leaves a new D1 empty. */
  migrate?: boolean;
  /** A module that runs in each isolate before the Worker does. It also turns the inspector on. */
  prelude?: string;
  /** Has the last word on what Miniflare is told about each isolate. */
  adjust?: (isolate: V4WorkerOptions) => V4WorkerOptions;
}

// Miniflare does not tell which process it started.
const children: ChildProcess[] = [];
subscribe("child_process", (message) =>
  children.push((message as { process: ChildProcess }).process),
);

/** The built Worker in a workerd process of its own, with the bindings of wrangler.toml. */
export class Worker {
  /** Through the static assets' router, as in a deployment. */
  url = "";
  /** Straight to the first isolate, and to the second. */
  directUrl = "";
  peerUrl = "";
  /** What the Worker and workerd printed. `SHOW_LOGS=1` shows it too. */
  readonly logs: string[] = [];
  miniflare!: Miniflare;
  #options: WorkerOptions;
  #ports: number[] = [];
  readonly #state: string;
  readonly #events = new EventEmitter();

  private constructor(options: WorkerOptions) {
    this.#options = options;
    this.#state = options.state ?? mkdtempSync(join(tmpdir(), "fencepost-worker."));
  }

  static async start(options: WorkerOptions = {}): Promise<Worker> {
    const worker = new Worker(options);
    const isNew = !existsSync(join(worker.#state, "v3"));
    worker.#ports = await Promise.all([0, 0, 0].map(claimablePort));
    const [url = "", directUrl = "", peerUrl = ""] = worker.#ports.map(
      (port) => `http://127.0.0.1:${port}`,
    );
    Object.assign(worker, { url, directUrl, peerUrl });
    const { Miniflare } = await import("miniflare");
    worker.miniflare = new Miniflare(await worker.#configuration());
    try {
      await worker.miniflare.ready;
      if (isNew && options.migrate !== false) await worker.#migrate();
    } catch (error) {
      await worker.stop();
      throw error;
    }
    return worker;
  }

  /** A client with the deployment's token. */
  get api(): Api {
    return new Api(this.url, this.#options.vars?.API_TOKEN ?? LOCAL_VARS.API_TOKEN);
  }

  /** workerd's, for SIGSTOP and SIGCONT. */
  get pid(): number {
    const argument = `--socket-addr=entry=${new URL(this.url).host}`;
    const pid = children.findLast((child) => child.spawnargs?.includes(argument))?.pid;
    if (pid === undefined) throw new Error("workerd is not running");
    return pid;
  }

  /** Runs a statement on D1, and gives its rows. */
  async d1(sql: string, ...values: unknown[]): Promise<Record<string, unknown>[]> {
    const database = await this.miniflare.getD1Database("DB");
    return (
      await database
        .prepare(sql)
        .bind(...values)
        .all()
    ).results;
  }

  /** Fires the cron trigger, and waits for it. */
  async scheduled(): Promise<void> {
    const response = await fetch(`${this.url}/cdn-cgi/local/scheduled`);
    const outcome = await response.text();
    if (!response.ok) throw new Error(`the scheduled handler failed: ${outcome}`);
  }

  /** Sends SIGKILL to workerd, and waits for the new one that takes over its ports and state. */
  async crash(): Promise<void> {
    const restarted = once(this.#events, "restart", { signal: AbortSignal.timeout(60_000) });
    process.kill(this.pid, "SIGKILL");
    await restarted;
  }

  /** Starts a new workerd on the same ports and state, with these variables changed. */
  async restart(vars: WorkerOptions["vars"] = {}): Promise<void> {
    this.#options = { ...this.#options, vars: { ...this.#options.vars, ...vars } };
    await this.miniflare.setOptions(await this.#configuration());
  }

  async stop(): Promise<void> {
    await this.miniflare.dispose();
    if (!this.#options.state) rmSync(this.#state, { recursive: true, force: true });
  }

  async #migrate(): Promise<void> {
    const { unstable_splitSqlQuery } = await import("wrangler");
    const database = await this.miniflare.getD1Database("DB");
    const statements = readMigrations("sqlite").flatMap(({ sql }) => unstable_splitSqlQuery(sql));
    await database.batch(statements.map((sql) => database.prepare(sql)));
  }

  async #configuration(): Promise<MiniflareOptions> {
    const { convertV4MiniflareOptions } = await import("miniflare");
    const [port, ...directPorts] = this.#ports;
    const { adjust = (isolate) => isolate } = this.#options;
    return convertV4MiniflareOptions({
      host: "127.0.0.1",
      port,
      cf: false,
      inspectorPort: this.#options.prelude === undefined ? undefined : 0,
      logRequests: false,
      resourcePersistencePath: join(this.#state, "v3"),
      unsafeTriggerHandlers: true,
      unsafeHandleRuntimeRestart: () => void this.#events.emit("restart"),
      handleStructuredLogs: ({ message }: { message: string }) => {
        this.logs.push(message);
        if (process.env.SHOW_LOGS) console.error(message);
      },
      workers: (await isolates(this.#options, directPorts)).map(adjust),
    });
  }
}

async function isolates(options: WorkerOptions, ports: number[]): Promise<V4WorkerOptions[]> {
  // The bindings are set below, so wrangler need not read .env and announce it.
  process.env.CLOUDFLARE_LOAD_DEV_VARS_FROM_DOT_ENV = "false";
  const wrangler = await import("wrangler");
  const config = wrangler.unstable_readConfig({ config: fromRoot("wrangler.toml") });
  const { workerOptions, main = "" } = wrangler.unstable_getMiniflareWorkerOptions(config);
  const isolate = (name: string, instance: string, port?: number): V4WorkerOptions => {
    const vars = { ...config.vars, ...LOCAL_VARS, INSTANCE: instance, ...options.vars };
    return {
      ...workerOptions,
      name,
      modulesRoot: join(main, ".."),
      modules: [
        ...(options.prelude === undefined ? [] : preceding(main, options.prelude)),
        { type: "ESModule", path: main },
        { type: "CompiledWasm", path: join(main, "../index_bg.wasm") },
      ],
      bindings: JSON.parse(JSON.stringify(vars)),
      hyperdrives: options.hyperdrives,
      // The cron trigger fires only when a test says so.
      cronTriggers: [],
      unsafeDirectSockets: [{ host: "127.0.0.1", port }],
    };
  };
  const first = isolate("first", "a", ports[0]);
  if (!options.peer) return [first];
  const sharedObjects = Object.entries(workerOptions.durableObjects ?? {}).map(
    ([binding, object]) => [binding, { ...(object as object), scriptName: "first" }],
  );
  const durableObjects = Object.fromEntries(sharedObjects);
  return [
    { ...first, serviceBindings: { PEER: "peer" } },
    { ...isolate("peer", "b", ports[1]), durableObjects, assets: undefined },
  ];
}

/** An entry module that runs `prelude` and then stands for `main`. */
function preceding(main: string, prelude: string) {
  const entry = `import "./prelude.js"; export * from "./index.js"; export { default } from "./index.js";`;
  return [
    { type: "ESModule", path: join(main, "../entry.js"), contents: entry },
    { type: "ESModule", path: join(main, "../prelude.js"), contents: prelude },
  ] as const;
}
