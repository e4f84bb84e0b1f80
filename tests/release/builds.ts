// The release and the checkout, each as a Worker and as lock clients.
import { execFileSync } from "node:child_process";
import { join, relative } from "node:path";
import { pathToFileURL } from "node:url";

import type { V4WorkerOptions } from "miniflare";

import { fromRoot } from "../support/index.ts";
import { type Client, startPeer } from "./client.ts";

export const API_TOKEN = "token-of-the-release-tests";

type Package = Record<"redis" | "redlock" | "d1" | "service", (where: unknown) => Client>;

export interface Build {
  name: "released" | "current";
  Locks: Package;
  /** A client of `SqlLease` on PostgreSQL or MySQL. */
  sqlLease(url: string): Client;
  /** For `WorkerOptions.adjust`: puts this build's code in an isolate. */
  code(isolate: V4WorkerOptions): V4WorkerOptions;
  path(...parts: string[]): string;
}

function run(program: string, ...args: string[]): string {
  const stdio = ["ignore", "pipe", "inherit"] as ["ignore", "pipe", "inherit"];
  return execFileSync(program, args, { cwd: fromRoot("."), encoding: "utf8", stdio }).trim();
}

/** Takes minutes the first time, and needs the repository's history. */
export function releasedBuild(): Promise<Build> {
  const root = run(fromRoot("tests/release/build"));
  return buildAt("released", root, join(root, "target"));
}

export function currentBuild(): Promise<Build> {
  // With --workspace, it shares its dependencies with `cargo test`.
  run("cargo", "build", "--locked", "--quiet", "--workspace", "--example", "peer");
  return buildAt("current", fromRoot("."), process.env.CARGO_TARGET_DIR ?? fromRoot("target"));
}

async function buildAt(name: Build["name"], root: string, target: string): Promise<Build> {
  const entry = pathToFileURL(join(root, "js/dist/node.js"));
  const { Locks } = (await import(entry.href)) as { Locks: Package };
  const moved = (path: string): string => join(root, relative(fromRoot("."), path));
  return {
    name,
    Locks,
    sqlLease: (url) => startPeer(join(target, "debug/examples/peer"), url),
    code: (isolate) =>
      ({
        ...isolate,
        modulesRoot: join(root, "worker/build"),
        modules: (isolate.modules as { path: string }[]).map((module) => ({
          ...module,
          path: moved(module.path),
        })),
      }) as V4WorkerOptions,
    path: (...parts) => join(root, ...parts),
  };
}
