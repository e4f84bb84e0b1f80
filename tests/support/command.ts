import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { buffer } from "node:stream/consumers";

import type { Api } from "./api.ts";

export interface Ended {
  /** Null if a signal ended it. */
  status: number | null;
  stdout: string;
  stderr: string;
}

/** What `fencepost import`, `export` and `verify` need to call `api`, and nothing else. */
export function calling({ url, token }: Pick<Api, "url" | "token">): NodeJS.ProcessEnv {
  return { PATH: process.env.PATH, FENCEPOST_URL: url, API_TOKEN: token };
}

/** Starts a program, and collects what it prints. */
export function startCommand(
  [program = "", ...args]: string[],
  options: { env: NodeJS.ProcessEnv; cwd?: string },
): { child: ChildProcess; ended: Promise<Ended> } {
  const child = spawn(program, args, { ...options, stdio: ["ignore", "pipe", "pipe"] });
  // Unlike `text`, this keeps a byte order mark.
  const outputs = [child.stdout, child.stderr].map(async (stream) => `${await buffer(stream)}`);
  const ended = Promise.all([once(child, "exit"), ...outputs]).then(
    ([[status], stdout = "", stderr = ""]) => ({ status, stdout, stderr }),
  );
  return { child, ended };
}
