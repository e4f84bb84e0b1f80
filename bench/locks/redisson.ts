import { type ChildProcessByStdio, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import type { Readable, Writable } from "node:stream";

import { fromRoot } from "../../tests/support/index.ts";
import type { Section, Workload } from "./sections.ts";

/** A JVM that keeps its Redisson clients, and its compiled code, from run to run. */
export class Redisson {
  readonly #process: ChildProcessByStdio<Writable, Readable, null>;
  readonly #lines: AsyncIterator<string>;
  readonly #exited: Promise<unknown>;

  private constructor(url: string, clients: number) {
    const source = fromRoot("bench/locks/RedissonPeer.java");
    const options = ["-Dslf4j.internal.verbosity=ERROR", "-cp", fromRoot(".tools/redisson/*")];
    this.#process = spawn("java", [...options, source, url, `${clients}`], {
      stdio: ["pipe", "pipe", "inherit"],
    });
    this.#exited = once(this.#process, "exit");
    this.#lines = createInterface(this.#process.stdout)[Symbol.asyncIterator]();
  }

  static async start(url: string, clients: number): Promise<Redisson> {
    const redisson = new Redisson(url, clients);
    await redisson.#reply();
    return redisson;
  }

  async run(kind: "plain" | "fair", workload: Workload): Promise<Section[]> {
    const { clients, prefix, names, workMs, rampMs, durationMs } = workload;
    const order = [kind, clients, prefix, names, workMs, rampMs, durationMs];
    this.#process.stdin.write(`${order.join(" ")}\n`);
    return JSON.parse(await this.#reply());
  }

  async stop(): Promise<void> {
    this.#process.stdin.end();
    await this.#exited;
  }

  async #reply(): Promise<string> {
    const line = await this.#lines.next();
    if (line.done) throw new Error("the JVM that runs Redisson has ended");
    return line.value;
  }
}
