// One instance of a service, in a process of its own. It prints what it does, a line at a time.
import { writeSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

import { Locks } from "../../bench/locks/fencepost.ts";

export interface Orders {
  nodes: { url: string; token: string }[];
  /** How far this machine's clock is off. */
  skewMs: number;
  job: { startMs: number; periodMs: number; ticks: number } | { name: string; leaseMs: number };
}

const { nodes, skewMs, job } = JSON.parse(process.argv[2] ?? "") as Orders;
const [trueNow, node = { url: "", token: "" }] = [Date.now, nodes[0]];
Date.now = () => trueNow() + skewMs;
// Its parent's end is its own.
process.stdin.on("end", () => process.exit()).resume();

const print = (line: string): void => void writeSync(1, `${line}\n`);
/** The same in every process of one machine. */
const monotonicMs = (): number => Number(process.hrtime.bigint()) / 1e6;

if ("ticks" in job) {
  const day = 86_400_000;
  const stores = {
    fair: [Locks.redis(node), day],
    spin: [Locks.redis({ ...node, protocol: "spin" }), day],
    redlock: [Locks.redlock(nodes), day],
    forgetful: [Locks.redis(node), 10],
  } as const;
  for (let tick = 0; tick < job.ticks; tick++) {
    await sleep(Math.max(0, job.startMs + tick * job.periodMs - Date.now()));
    const runs = Object.entries(stores).map(([store, [locks, keepMs]]) =>
      locks.once(`${store}:${tick}`, { keepMs }, () => (print(`${store} ${tick}`), sleep(20))),
    );
    await Promise.all(runs);
  }
  process.exit();
}

await Locks.redis(node).lead(job.name, { leaseMs: job.leaseMs }, async (lock) => {
  // It has surely held the lock from now until the last time that it read before seeing `held`.
  const fromMs = monotonicMs();
  for (let atMs = fromMs; lock.held; atMs = monotonicMs()) {
    print(`${lock.fence} ${fromMs} ${atMs}`);
    await sleep(5);
  }
});
