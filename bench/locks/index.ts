// The npm package beside other locks on the same Redis.
import { randomUUID } from "node:crypto";

import { figure, type Findings, type Keep, type Table, type Target } from "../lib/benchmark.ts";
import { type MeteredRedis, startMeteredRedis } from "../lib/metered-redis.ts";
import { compare, type Figures } from "../lib/rounds.ts";
import { percentile } from "../lib/stats.ts";
import { CLIENTS, type Peer, type Peers, startPeers } from "./peers.ts";
import { checkExclusion, sustainedRate, type Workload } from "./sections.ts";

const WORK_MS = 5;
/** The slowest poller's pause. Starting the clients over it keeps them from polling in step. */
const RAMP_MS = 100;

interface Scenario extends Omit<Workload, "prefix"> {
  title: string;
  roundTripMs: number;
}

function sustained(title: string, names: number, roundTripMs: number, runMs: number): Scenario {
  const rampMs = RAMP_MS + roundTripMs;
  const load = { clients: CLIENTS, names, workMs: WORK_MS, rampMs, durationMs: rampMs + runMs };
  return { title: `${title}, ${roundTripMs} ms round trip`, roundTripMs, ...load };
}

const hot = (roundTripMs: number, runMs: number): Scenario =>
  sustained("One name", 1, roundTripMs, runMs);
const spread = (roundTripMs: number): Scenario =>
  sustained("A name each", CLIENTS, roundTripMs, 500);

/** Long enough to show the pollers' slowest waits, which are several turns of the whole queue. */
const HOT = hot(10, 6000);
const BURST = { ...HOT, title: "One burst of 50, 10 ms round trip", rampMs: 0, durationMs: 0 };
const ALONE = {
  ...BURST,
  title: "One client, no work, 10 ms round trip",
  clients: 1,
  workMs: 0,
  durationMs: 500,
};
/** Both ways through each lock, often enough for the JIT compilers. */
const WARM_UPS = [
  { ...spread(0), workMs: 0, durationMs: 1500 },
  { ...hot(0, 500), clients: 5, workMs: 0 },
];

export async function locks(keep: Keep): Promise<Findings> {
  const redis = await startMeteredRedis(keep);
  const peers = await startPeers(keep, redis);
  const { floor, fencepost, oneShot, ...others } = peers;
  const rivals = [fencepost, ...Object.values(others)];
  const table = async (scenario: Scenario, subjects: Peer[]): Promise<Table> => {
    const subject = (peer: Peer) => ({
      name: peer.name,
      run: () => (peer === floor ? measureFloor : measure)(redis, peer, scenario),
    });
    return { title: scenario.title, rows: await compare(subjects.map(subject)) };
  };

  for (const warmUp of WARM_UPS) {
    for (const peer of rivals) await measure(redis, peer, warmUp);
  }
  const contended = await table(HOT, [floor, fencepost, oneShot, ...Object.values(others)]);
  const burst = await table(BURST, rivals);
  const alone = await table(ALONE, rivals);
  contended.charted = ["perSecond", "p99Ms", "redisCommands"];
  const tables = [contended, burst, alone];
  for (const scenario of [hot(0, 1000), hot(50, 1500)]) {
    tables.push(await table(scenario, [floor, ...rivals]));
  }
  for (const scenario of [0, 10, 50].map(spread)) tables.push(await table(scenario, rivals));
  return { tables, targets: targets(peers, contended, burst, alone) };
}

async function measure(redis: MeteredRedis, peer: Peer, scenario: Scenario): Promise<Figures> {
  const workload = { ...scenario, prefix: `${randomUUID()}:` };
  await redis.reset(scenario.roundTripMs);
  const sections = await peer.run(workload);
  const { httpRequests, redisCommands } = await redis.usage();
  checkExclusion(sections);
  const waits = sections.map(({ askedMs, enteredMs }) => enteredMs - askedMs);
  return {
    ...(scenario.durationMs > 0
      ? { perSecond: sustainedRate(sections, workload) }
      : { totalMs: Math.max(...sections.map((section) => section.releasedMs)) }),
    p50Ms: percentile(waits, 0.5),
    p99Ms: percentile(waits, 0.99),
    ...(httpRequests > 0 && { httpRequests: httpRequests / sections.length }),
    redisCommands: redisCommands / sections.length,
  };
}

/** It has no tail to wait for, and no wait or cost to report. */
async function measureFloor(
  redis: MeteredRedis,
  floor: Peer,
  scenario: Scenario,
): Promise<Figures> {
  const { perSecond } = await measure(redis, floor, { ...scenario, durationMs: 1000 });
  return { perSecond };
}

function targets(peers: Peers, contended: Table, burst: Table, alone: Table): Target[] {
  const ours = (table: Table, measure: keyof Figures): number =>
    figure(table, peers.fencepost.name, measure);
  const over = (table: Table, peer: Peer, measure: keyof Figures = "perSecond"): number =>
    ours(table, measure) / figure(table, peer.name, measure);
  const { floor, oneShot, redisson, redissonFair, upstash100 } = peers;
  return [
    { name: "Sections a second, over the floor", value: over(contended, floor), atLeast: 0.9 },
    {
      name: "Sections a second, over the faster Redisson lock",
      value: Math.min(over(contended, redisson), over(contended, redissonFair)),
      atLeast: 1.4,
    },
    {
      name: "Sections a second, over @upstash/lock at 100 ms",
      value: over(contended, upstash100),
      atLeast: 1.2,
    },
    {
      name: "Speed through a burst, over @upstash/lock at 100 ms",
      value: 1 / over(burst, upstash100, "totalMs"),
      atLeast: 4,
    },
    {
      name: "p99 wait, over @upstash/lock at 100 ms",
      value: over(contended, upstash100, "p99Ms"),
      atMost: 0.25,
    },
    { name: "HTTP requests a section", value: ours(contended, "httpRequests"), atMost: 2.5 },
    {
      name: "HTTP requests a section, for a one-shot client",
      value: figure(contended, oneShot.name, "httpRequests"),
      atMost: 4.2,
    },
    { name: "Uncontended round trips", value: ours(alone, "httpRequests"), atMost: 2 },
    {
      name: "Uncontended time, over @upstash/lock",
      value: 1 / over(alone, upstash100),
      atMost: 1.1,
    },
  ];
}
