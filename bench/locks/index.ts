// The npm package beside other locks on the same Redis.
import { randomUUID } from "node:crypto";

import { figure, type Findings, type Keep, type Table, type Target } from "../lib/benchmark.ts";
import { type MeteredRedis, startMeteredRedis } from "../lib/metered-redis.ts";
import { compare, type Figures, type Measure } from "../lib/rounds.ts";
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
const spread = (roundTripMs: number, runMs = 500): Scenario =>
  sustained("A name each", CLIENTS, roundTripMs, runMs);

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
/** Longer than a tombstone lasts, so that the cost of removing those is counted. */
const STEADY = { ...spread(0, 4000), title: "A name each for 4 s, 5 ms of work" };
const STEADY_IDLE = { ...STEADY, title: "A name each for 4 s, no work", workMs: 0 };
/** Both ways through each lock, often enough for the JIT compilers. */
const WARM_UPS = [
  { ...spread(0), workMs: 0, durationMs: 1500 },
  { ...hot(0, 500), clients: 5, workMs: 0 },
];

/** Warmed-up peers on one Redis. */
interface Arena {
  peers: Peers;
  /** All but the floors and the one-shot client. */
  rivals: Peer[];
  table(scenario: Scenario, subjects: Peer[], rounds?: number): Promise<Table>;
}

async function startArena(keep: Keep): Promise<Arena> {
  const redis = await startMeteredRedis(keep);
  const peers = await startPeers(keep, redis);
  const floors = [peers.floor, peers.tcpFloor];
  const rivals = Object.values(peers).filter((it) => !floors.includes(it) && it !== peers.oneShot);
  for (const warmUp of WARM_UPS) {
    for (const peer of rivals) await measure(redis, peer, warmUp);
  }
  const table: Arena["table"] = async (scenario, subjects, rounds) => {
    const subject = (peer: Peer) => ({
      name: peer.name,
      run: () => (floors.includes(peer) ? measureFloor : measure)(redis, peer, scenario),
    });
    return { title: scenario.title, rows: await compare(subjects.map(subject), rounds) };
  };
  return { peers, rivals, table };
}

/** One name, 10 ms away. */
export async function contended(keep: Keep): Promise<Findings> {
  const { peers, table } = await startArena(keep);
  const { floor, tcpFloor, fencepost, overIoredis, oneShot, upstash100 } = peers;
  const result = await table(HOT, Object.values(peers));
  result.charted = ["perSecond", "p99Ms", "redisCommands"];
  const overRedisson = (ours: Peer): number =>
    Math.min(ratio(result, ours, peers.redisson), ratio(result, ours, peers.redissonFair));
  const targets: Target[] = [
    {
      name: "One name by REST, over the floor",
      value: ratio(result, fencepost, floor),
      atLeast: 0.95,
    },
    {
      name: "One name by ioredis, over the floor",
      value: ratio(result, overIoredis, tcpFloor),
      atLeast: 0.95,
    },
    {
      name: "One name by REST, over the faster Redisson lock",
      value: overRedisson(fencepost),
      atLeast: 1.45,
    },
    {
      name: "One name by ioredis, over the faster Redisson lock",
      value: overRedisson(overIoredis),
      atLeast: 1.45,
    },
    {
      name: "One name by REST, over @upstash/lock at 100 ms",
      value: ratio(result, fencepost, upstash100),
      atLeast: 1.2,
    },
    {
      name: "p99 wait, over @upstash/lock at 100 ms",
      value: ratio(result, fencepost, upstash100, "p99Ms"),
      atMost: 0.25,
    },
    {
      name: "HTTP requests a section",
      value: figure(result, fencepost.name, "httpRequests"),
      atMost: 2.5,
    },
    {
      name: "HTTP requests a section, for a one-shot client",
      value: figure(result, oneShot.name, "httpRequests"),
      atMost: 4.2,
    },
  ];
  return { tables: [result], targets };
}

/** One name in a burst, and at other distances. */
export async function variants(keep: Keep): Promise<Findings> {
  const { peers, rivals, table } = await startArena(keep);
  const burst = await table(BURST, rivals);
  const tables = [burst];
  for (const scenario of [hot(0, 1000), hot(50, 1500)]) {
    tables.push(await table(scenario, [peers.floor, peers.tcpFloor, ...rivals]));
  }
  const value = ratio(burst, peers.upstash100, peers.fencepost, "totalMs");
  const name = "Speed through a burst, over @upstash/lock at 100 ms";
  return { tables, targets: [{ name, value, atLeast: 4 }] };
}

/** Names that nobody else wants. */
export async function uncontended(keep: Keep): Promise<Findings> {
  const { peers, rivals, table } = await startArena(keep);
  const { fencepost, overIoredis, semaphore, upstash100 } = peers;
  const working = await table(STEADY, [overIoredis, semaphore], 5);
  const idle = await table(STEADY_IDLE, [overIoredis, semaphore], 5);
  const alone = await table(ALONE, rivals);
  const tables = [working, idle, alone];
  for (const ms of [0, 10, 50]) tables.push(await table(spread(ms), rivals));
  const targets: Target[] = [
    {
      name: "A name each by ioredis, over redis-semaphore",
      value: ratio(working, overIoredis, semaphore),
      atLeast: 0.8,
    },
    { name: "The same with no work", value: ratio(idle, overIoredis, semaphore), atLeast: 0.5 },
    {
      name: "Uncontended round trips",
      value: figure(alone, fencepost.name, "httpRequests"),
      atMost: 2,
    },
    {
      name: "Uncontended time, over @upstash/lock",
      value: ratio(alone, upstash100, fencepost),
      atMost: 1.1,
    },
  ];
  return { tables, targets };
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

function ratio(table: Table, peer: Peer, other: Peer, measure: Measure = "perSecond"): number {
  return figure(table, peer.name, measure) / figure(table, other.name, measure);
}
