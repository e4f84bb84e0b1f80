import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

import type { MeteredRedis } from "../lib/metered-redis.ts";
import type { Figures } from "../lib/rounds.ts";
import { median, range } from "../lib/stats.ts";
import { Locks } from "../locks/fencepost.ts";

const CLIENTS = 50;
/** The hand-offs that are timed: those made while the queue is at its longest. */
const TIMED = 50;
const BYSTANDER_MS = 4_000;

/** Queues waiters behind a holder, and lets them through. Throws unless they come in order. */
export async function serveQueue(redis: MeteredRedis, waiters: number): Promise<Figures> {
  const client = (): ReturnType<typeof Locks.redis> =>
    Locks.redis({ url: redis.restUrl, token: redis.token });
  const [name, observer, clients] = [randomUUID(), client(), range(CLIENTS).map(client)];
  const holder = await observer.acquire(name);
  const turns: { place: number; atMs: number }[] = [];
  const served: Promise<unknown>[] = [];
  for (const place of range(waiters)) {
    const work = (): number => turns.push({ place, atMs: performance.now() });
    served.push((clients[place % CLIENTS] ?? observer).request(name, work));
    while ((await observer.inspect(name)).waiting !== place + 1) await sleep(1);
  }

  const sections: number[] = [];
  for (const end = performance.now() + BYSTANDER_MS; performance.now() < end;) {
    const askedMs = performance.now();
    await observer.request(`${name}:other`, () => undefined);
    sections.push(performance.now() - askedMs);
    await sleep(10);
  }

  const startMs = performance.now();
  await holder.release();
  await Promise.all(served);
  const early = turns.find(({ place }, turn) => place !== turn);
  if (early) throw new Error(`waiter ${early.place} was served out of turn`);
  return {
    totalMs: performance.now() - startMs,
    handoffMs: ((turns[TIMED - 1]?.atMs ?? NaN) - startMs) / TIMED,
    bystanderMs: median(sections),
  };
}
