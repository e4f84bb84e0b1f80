// What the npm package costs before its first lock.
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { gzipSync } from "node:zlib";

import { fromRoot } from "../tests/support/index.ts";
import { figure, type Findings } from "./lib/benchmark.ts";
import { compare, type Figures } from "./lib/rounds.ts";

const PROCESSES = 15;

export async function npmPackage(): Promise<Findings> {
  const wasm = readFileSync(fromRoot("js/dist/fencepost_bg.wasm"));
  const size = { kilobytes: wasm.length / 1000, gzippedKilobytes: gzipSync(wasm).length / 1000 };
  const fencepost = pathToFileURL(fromRoot("js/dist/node.js")).href;
  const subjects = [
    { name: "Fencepost", run: async () => ({ ...size, ...(await load(fencepost)) }) },
    { name: "@upstash/lock with its client", run: () => load("@upstash/lock", "@upstash/redis") },
    { name: "redis-semaphore with its client", run: () => load("redis-semaphore", "ioredis") },
  ];
  const table = { title: "The package", rows: await compare(subjects, PROCESSES) };
  return {
    tables: [table],
    targets: [
      { name: "The wasm gzipped, KB", value: size.gzippedKilobytes, atMost: 170 },
      { name: "Load in Node, ms", value: figure(table, "Fencepost", "loadMs"), atMost: 10 },
    ],
  };
}

/** The time to import these in a new process. For Fencepost that includes starting the wasm. */
async function load(...modules: string[]): Promise<Figures> {
  const { stdout } = await promisify(execFile)(process.execPath, [
    fromRoot("bench/time-import.js"),
    ...modules,
  ]);
  return { loadMs: Number(stdout) };
}
