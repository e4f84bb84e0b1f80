import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

import type { LockError } from "../../js/dist/index.d.ts";
import type { MeteredRedis } from "../lib/metered-redis.ts";
import type { Figures } from "../lib/rounds.ts";
import { range } from "../lib/stats.ts";
import { Locks } from "../locks/fencepost.ts";

const DEFAULT_LEASE_MS = 10_000;

/** Holds `count` locks, and an unrelated one on another client, for five leases. */
export async function keepLeases(
  redis: MeteredRedis,
  count: number,
  kind: "permits" | "names",
): Promise<Figures> {
  const server = { url: redis.restUrl, token: redis.token };
  const [name, locks, other] = [randomUUID(), Locks.redis(server), Locks.redis(server)];
  const unrelated = await other.acquire(`${name}:unrelated`);
  const held = await Promise.all(
    range(count).map((index) =>
      kind === "names"
        ? locks.acquire(`${name}:${index}`)
        : locks.acquire(name, { permits: count }),
    ),
  );
  await redis.reset(0);
  await sleep(5 * DEFAULT_LEASE_MS);
  const { httpRequests } = await redis.usage();
  const refusalMs = await timeRefusal(() =>
    other.acquire(kind === "names" ? `${name}:0` : name, { permits: count, waitMs: 0 }),
  );
  const releases = await Promise.allSettled([unrelated, ...held].map((lock) => lock.release()));
  const lost = releases.filter(({ status }) => status === "rejected").length;
  return { lost, refusalMs, httpRequests };
}

/** Fills a queue, and times the refusal of one more waiter who would wait for ever. */
export async function overfill(redis: MeteredRedis, count: number): Promise<Figures> {
  const server = { url: redis.restUrl, token: redis.token };
  const [name, locks, other] = [randomUUID(), Locks.redis(server), Locks.redis(server)];
  const holder = await other.acquire(name);
  const waits = Promise.allSettled(range(count).map(() => locks.acquire(name)));
  for (const end = Date.now() + 300_000; (await other.inspect(name)).waiting !== count;) {
    if (Date.now() > end) throw new Error("the queue never filled");
    await sleep(100);
  }
  const refusalMs = await timeRefusal(() => other.acquire(name, { waitMs: 60_000 }));
  await Promise.all([locks.close(), waits]);
  await holder.release();
  return { refusalMs };
}

async function timeRefusal(attempt: () => Promise<unknown>): Promise<number> {
  const askedMs = performance.now();
  const code = await attempt().then(
    () => "a grant",
    (error: LockError) => error.code,
  );
  if (code !== "busy") throw new Error(`one too many got ${code}`);
  return performance.now() - askedMs;
}
