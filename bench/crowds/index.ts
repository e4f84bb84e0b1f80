// Long queues, many holders and many names, on Redis under `fair`.
import { figure, type Findings, type Keep } from "../lib/benchmark.ts";
import { startMeteredRedis } from "../lib/metered-redis.ts";
import { compare } from "../lib/rounds.ts";
import { keepLeases, overfill } from "./holders.ts";
import { serveQueue } from "./waiters.ts";

const MOST = 10_000;

export async function crowds(keep: Keep): Promise<Findings> {
  const redis = await startMeteredRedis(keep);
  await redis.reset(0);
  const queue = (waiters: number) => ({
    name: `${waiters.toLocaleString("en-US")} waiters`,
    run: () => serveQueue(redis, waiters),
  });
  const [short, long] = [queue(50), queue(1_000)];
  await short.run();
  const queues = { title: "One queue", rows: await compare([short, long]) };
  const growth = (measure: "handoffMs" | "bystanderMs"): number =>
    figure(queues, long.name, measure) / figure(queues, short.name, measure);

  const holdings = [
    { name: "10,000 permits", run: () => keepLeases(redis, MOST, "permits") },
    { name: "10,000 names", run: () => keepLeases(redis, MOST, "names") },
  ];
  const leases = { title: "One client, five leases", rows: await compare(holdings, 1) };
  const excess = [{ name: "The 10,001st waiter", run: () => overfill(redis, MOST) }];
  const limits = { title: "Past the limit", rows: await compare(excess, 1) };
  return {
    tables: [queues, leases, limits],
    targets: [
      { name: "A hand-off among 1,000 waiters, over 50", value: growth("handoffMs"), atMost: 3 },
      {
        name: "A section beside 1,000 waiters, over 50",
        value: growth("bystanderMs"),
        atMost: 1.5,
      },
      ...holdings.map(({ name }) => ({
        name: `Leases lost of ${name}`,
        value: figure(leases, name, "lost"),
        atMost: 0,
      })),
    ],
  };
}
