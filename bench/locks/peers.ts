// The locks under test. Every client is an instance of its own, as if it were on its own machine.
import { type LockCreateConfig, Lock as UpstashLock } from "@upstash/lock";
import { Redis as UpstashRedis } from "@upstash/redis";
import { Redis } from "ioredis";
import { Mutex } from "redis-semaphore";

import type { Keep } from "../lib/benchmark.ts";
import type { MeteredRedis } from "../lib/metered-redis.ts";
import { range } from "../lib/stats.ts";
import { Locks } from "./fencepost.ts";
import { Redisson } from "./redisson.ts";
import { drive, type Section, type WithLock, type Workload } from "./sections.ts";

export const CLIENTS = 50;

export interface Peer {
  name: string;
  run(workload: Workload): Promise<Section[]>;
}

export type Peers = Record<
  | "floor"
  | "tcpFloor"
  | "fencepost"
  | "oneShot"
  | "overIoredis"
  | "redisson"
  | "redissonFair"
  | "upstash100"
  | "upstash10"
  | "semaphore",
  Peer
>;

export async function startPeers(keep: Keep, redis: MeteredRedis): Promise<Peers> {
  const server = { url: redis.restUrl, token: redis.token };
  const jvm = keep(await Redisson.start(redis.tcpUrl, CLIENTS));
  const connections = range(CLIENTS).map(() => new Redis(redis.tcpUrl));
  keep({ stop: () => Promise.all(connections.map((one) => one.quit())) });

  const upstash = (retryMs: number): Peer =>
    inProcess(`@upstash/lock, ${retryMs} ms retries`, () => {
      // The lock's declarations name the CommonJS copy of this same class.
      const client = new UpstashRedis(server) as unknown as LockCreateConfig["redis"];
      return async (id, work) => {
        const retry = { attempts: Infinity, delay: retryMs };
        const lock = new UpstashLock({ id, redis: client, retry });
        await lock.acquire();
        await work();
        await lock.release();
      };
    });

  const headers = { authorization: `Bearer ${redis.token}` };
  const ping = { method: "POST", headers, body: '["PING"]' };
  return {
    floor: floor("The floor (REST)", async () => (await fetch(redis.restUrl, ping)).json()),
    tcpFloor: floor("The floor (TCP)", () => (connections[0] as Redis).ping()),
    fencepost: inProcess("Fencepost (REST)", () => {
      const locks = Locks.redis(server);
      return (name, work) => locks.request(name, work);
    }),
    oneShot: inProcess("Fencepost, a new client each time", () => async (name, work) => {
      const locks = Locks.redis(server);
      await locks.request(name, work);
      await locks.close();
    }),
    overIoredis: inProcess("Fencepost on ioredis (TCP)", (index) => {
      const locks = Locks.redis(connections[index] as Redis);
      return (name, work) => locks.request(name, work);
    }),
    redisson: { name: "Redisson RLock (TCP)", run: (workload) => jvm.run("plain", workload) },
    redissonFair: {
      name: "Redisson fair lock (TCP)",
      run: (workload) => jvm.run("fair", workload),
    },
    upstash100: upstash(100),
    upstash10: upstash(10),
    semaphore: inProcess("redis-semaphore (TCP)", (index) => async (name, work) => {
      const mutex = new Mutex(connections[index] as Redis, name, { acquireTimeout: 120_000 });
      await mutex.acquire();
      await work();
      await mutex.release();
    }),
  };
}

function inProcess(name: string, client: (index: number) => WithLock): Peer {
  return { name, run: (workload) => drive(workload, client) };
}

/** No lock at all: one client that works and then makes the cheapest request there is. */
function floor(name: string, ping: () => Promise<unknown>): Peer {
  const workThenPing: WithLock = async (_, work) => {
    await work();
    await ping();
  };
  return { name, run: (workload) => drive({ ...workload, clients: 1 }, () => workThenPing) };
}
