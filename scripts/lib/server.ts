import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";

import { fromRoot } from "./root.ts";

export type ServerKind =
  "fencepost" | "redis" | "gateway" | "postgres" | "mysql" | "mariadb" | "pgbouncer";

export interface ServerOptions {
  /** Keeps the data there, durably. Without it, each start is an empty, unsynced server. */
  directory?: string | undefined;
  env?: Record<string, string | undefined>;
}

/** A local server, run by `scripts/server`. It ends with this process at the latest. */
export class Server {
  url = "";
  port = 0;
  pid = 0;
  readonly #kind: ServerKind;
  readonly #options: ServerOptions;
  #stop: (() => Promise<unknown>) | undefined;

  private constructor(kind: ServerKind, options: ServerOptions) {
    this.#kind = kind;
    this.#options = options;
  }

  static async start(kind: ServerKind, options: ServerOptions = {}): Promise<Server> {
    const server = new Server(kind, options);
    await server.restart();
    return server;
  }

  /** Stops the server if it runs, and starts it on the same port. */
  async restart(): Promise<void> {
    await this.stop();
    const { directory = "", env } = this.#options;
    const supervisor = spawn(fromRoot("scripts/server"), [this.#kind, `${this.port}`, directory], {
      env: { ...process.env, ...env },
      // Out of reach of Ctrl-C, so that it stops after its clients.
      detached: true,
    });
    const exited = once(supervisor, "exit");
    const complaint = text(supervisor.stderr);
    for await (const line of createInterface(supervisor.stdout)) {
      const [, port, pid, url = ""] = line.split(" ");
      Object.assign(this, { url, port: Number(port), pid: Number(pid) });
      this.#stop = () => {
        supervisor.stdin.end();
        return exited;
      };
      return;
    }
    throw new Error((await complaint).trim());
  }

  async stop(): Promise<void> {
    const stop = this.#stop;
    this.#stop = undefined;
    await stop?.();
  }

  /** Ends the server with SIGKILL. */
  async kill(): Promise<void> {
    process.kill(this.pid, "SIGKILL");
    await this.stop();
  }

  pause(): void {
    process.kill(this.pid, "SIGSTOP");
  }

  resume(): void {
    process.kill(this.pid, "SIGCONT");
  }
}
