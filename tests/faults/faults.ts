// The faults. Each strikes while clients are at work, and has healed when it returns.
import { setTimeout as sleep } from "node:timers/promises";

import { Api, type RedisNode, type TcpProxy, until } from "../support/index.ts";
import type { Database, DatabaseName, Site } from "./stack.ts";

export interface Scene {
  victim: Site;
  leaseMs: number;
  databaseName: DatabaseName;
  database: Database;
  /** The victim's way to the database. */
  databaseLink: TcpProxy;
  /** One of the nodes that the strategy uses, and the victim's way to it. */
  redis: RedisNode;
  redisLink: TcpProxy;
  /** Starts the clock on the locks, and waits until the other site has had every key. */
  watchSurvivor(): Promise<void>;
}

export type Faults = Record<string, (scene: Scene) => Promise<void>>;

export const GENERAL_FAULTS: Faults = {
  "holder killed": killHolder,

  async "holder killed, and its commit arrives late"(scene) {
    const release = await stall(scene, "requests", isCommit(scene));
    await Promise.all([scene.victim.worker.crash(), outlastLease(scene)]);
    release();
  },

  async "holder paused after its read"(scene) {
    const release = await stall(scene, "replies", isLoad);
    const paused = pause(scene.victim.worker.pid, scene);
    release();
    await paused;
  },

  "commit's reply lost": (scene) => dropReplies(scene.databaseLink, isCommit(scene)),
  "cut off from the database": (scene) => cutOff(scene.databaseLink, scene.leaseMs / 2),
  "database killed": ({ database }) => database.crash(),
  "database paused": (scene) => pause(scene.database.pid(), scene),
};

export const REDIS_FAULTS: Faults = {
  async "FLUSHALL under a holder"(scene) {
    const release = await stall(scene, "replies", isLoad);
    const { body } = await new Api(scene.redis.url, scene.redis.token).post("/", ["FLUSHALL"]);
    await sleep(scene.leaseMs / 2);
    release();
    if (JSON.stringify(body) !== '{"result":"OK"}') throw new Error("FLUSHALL was refused");
  },

  async "Redis killed, and restarted empty"({ redis }) {
    await redis.server.kill();
    await redis.server.restart();
  },

  async "gateway killed"({ redis }) {
    await redis.gateway.kill();
    await redis.gateway.restart();
  },

  "Redis paused": (scene) => pause(scene.redis.server.pid, scene),
  "Redis's reply lost": ({ redisLink }) => dropReplies(redisLink, () => true),
  "cut off from Redis": ({ redisLink, leaseMs }) => cutOff(redisLink, leaseMs * 1.25),
};

export async function killHolder(scene: Scene): Promise<void> {
  const release = await stall(scene, "requests", isCommit(scene));
  const restarted = scene.victim.worker.crash();
  scene.databaseLink.cut();
  release();
  await Promise.all([scene.watchSurvivor(), restarted]);
}

type Matcher = (bytes: Buffer) => boolean;

const isLoad: Matcher = (bytes) => bytes.includes("FROM idempotency_records");

/** MySQL gets the COMMIT of a write in a send of its own. The others get it with the writes. */
function isCommit({ databaseName }: Scene): Matcher {
  return databaseName === "mysql"
    ? (bytes) => bytes.toString("latin1", 5, 11) === "COMMIT"
    : (bytes) => bytes.includes("INSERT INTO idempotency_records");
}

/** Stops one of the victim's writes while it has its keys, and lets waiters gather behind it. */
async function stall(
  { databaseLink, leaseMs }: Scene,
  direction: "requests" | "replies",
  matches: Matcher,
): Promise<() => void> {
  let isReached = false;
  const hold = databaseLink.hold(direction, (bytes) => (isReached = matches(bytes)));
  await until("a write to stall", () => isReached);
  await sleep(leaseMs / 4);
  return hold.release;
}

async function dropReplies(link: TcpProxy, matches: Matcher): Promise<void> {
  for (let dropped = 0; dropped < 3; dropped += 1) {
    let isReached = false;
    link.dropNextReply((bytes) => (isReached = matches(bytes)));
    await until("a reply to drop", () => isReached);
  }
}

async function cutOff(link: TcpProxy, ms: number): Promise<void> {
  link.isRefusing = true;
  link.cut();
  await sleep(ms);
  link.isRefusing = false;
}

async function pause(pid: number, scene: Scene): Promise<void> {
  process.kill(pid, "SIGSTOP");
  await outlastLease(scene);
  process.kill(pid, "SIGCONT");
}

function outlastLease({ leaseMs }: Scene): Promise<void> {
  return sleep(leaseMs * 1.25);
}
