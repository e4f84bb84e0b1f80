import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import type { SQLInputValue } from "node:sqlite";
import { tmpdir } from "node:os";
import { join } from "node:path";

import { LOCAL_VARS } from "../../scripts/lib/local-vars.ts";
import { Server } from "../../scripts/lib/server.ts";
import { Api } from "./api.ts";

export interface NativeServerOptions {
  /** Added to the local variables, as for a `Worker`; `undefined` removes one. */
  vars?: Record<string, string | undefined>;
  /** A URL, or a SQLite file. By default, a file that `stop` removes. */
  database?: string;
}

/** `fencepost serve`, from the first `fencepost` on PATH, with the same surface as a `Worker`. */
export class NativeServer {
  readonly #directory = mkdtempSync(join(tmpdir(), "fencepost-serve."));
  readonly #log = join(this.#directory, "log");
  readonly #file = join(this.#directory, "fencepost.db");
  readonly #env: Record<string, string | undefined>;
  #server!: Server;

  private constructor({ vars, database }: NativeServerOptions) {
    this.#env = {
      ...LOCAL_VARS,
      DATABASE: database,
      SQLITE_FILE: this.#file,
      ...vars,
      FENCEPOST_LOG_FILE: this.#log,
    };
  }

  static async start(options: NativeServerOptions = {}): Promise<NativeServer> {
    const native = new NativeServer(options);
    try {
      native.#server = await Server.start("fencepost", { env: native.#env });
    } catch (error) {
      rmSync(native.#directory, { recursive: true });
      throw error;
    }
    return native;
  }

  get url(): string {
    return this.#server.url;
  }

  /** The same, since nothing stands in front of a server. */
  get directUrl(): string {
    return this.url;
  }

  get pid(): number {
    return this.#server.pid;
  }

  /** A client with the deployment's token. */
  get api(): Api {
    return new Api(this.url, this.#env.API_TOKEN);
  }

  /** What it has printed since it last started. */
  get logs(): string[] {
    return readFileSync(this.#log, "utf8").split("\n").slice(0, -1);
  }

  /** Runs a statement on its SQLite file, which stands for D1, and gives the rows. */
  async d1(sql: string, ...values: SQLInputValue[]): Promise<Record<string, unknown>[]> {
    const { DatabaseSync } = await import("node:sqlite");
    const file = new DatabaseSync(this.#file, { timeout: 60_000 });
    try {
      return file
        .prepare(sql)
        .all(...values)
        .map((row) => ({ ...row }));
    } finally {
      file.close();
    }
  }

  /** Sends SIGKILL, and starts another on the same port and database. */
  async crash(): Promise<void> {
    await this.#server.kill();
    await this.#server.restart();
  }

  /** Starts another on the same port and database, with these variables changed. */
  async restart(vars: NativeServerOptions["vars"] = {}): Promise<void> {
    Object.assign(this.#env, vars);
    await this.#server.restart();
  }

  async stop(): Promise<void> {
    await this.#server.stop();
    rmSync(this.#directory, { recursive: true, force: true });
  }
}
