// On PostgreSQL: batching beside row locks and Redis locks, near and far.
import { quickLogin, startDatabase } from "../../tests/support/index.ts";
import { figure, type Findings, type Keep, type Table } from "../lib/benchmark.ts";
import { Link } from "../lib/link.ts";
import { startMeteredRedis } from "../lib/metered-redis.ts";
import { compare, type Figures } from "../lib/rounds.ts";
import { fillShelf, sell, type Shelf, warmUp } from "./selling.ts";
import { connectPostgres, openShop, type Shop } from "./shops.ts";

const RIVALS = ["pessimistic", "redis-pubsub"];

export async function postgres(keep: Keep): Promise<Findings> {
  const server = keep(await startDatabase("postgres"));
  const link = keep(await Link.start(server.url));
  const redis = await startMeteredRedis(keep);
  const query = await connectPostgres(keep, server.url);
  // The rivals log in for each request, and should not lose by the time that hashing takes.
  await query(quickLogin(server.url));
  const vars = {
    DATABASE: "postgres",
    POSTGRES_URL: link.url,
    UPSTASH_REDIS_REST_URL: redis.restUrl,
    UPSTASH_REDIS_REST_TOKEN: redis.token,
  };
  const shops: Shop[] = [];
  for (const strategy of ["batched", ...RIVALS]) {
    shops.push(await openShop(keep, strategy, { vars, query }));
  }
  for (const shop of shops) await warmUp(shop);

  const measure = async (shelf: Shelf, roundTripMs: number): Promise<Figures> => {
    await Promise.all([link.reset(roundTripMs), redis.reset(roundTripMs)]);
    const { sold, figures } = await sell(shelf);
    const { httpRequests, redisCommands } = await redis.usage();
    return {
      ...figures,
      httpRequests: httpRequests / sold,
      redisCommands: redisCommands / sold,
      connections: (await link.traffic()).peakConnections,
    };
  };
  const table = async (keys: string, skus: number, roundTripMs: number): Promise<Table> => {
    const shelves = await Promise.all(shops.map((shop) => fillShelf(shop, skus)));
    const subjects = shelves.map((shelf) => ({
      name: shelf.shop.name,
      run: () => measure(shelf, roundTripMs),
    }));
    const title = `PostgreSQL, ${keys}, ${roundTripMs} ms round trip`;
    return { title, rows: await compare(subjects) };
  };

  const [near, far] = [await table("one SKU", 1, 0), await table("one SKU", 1, 10)];
  far.charted = ["perSecond"];
  const tables = [near, far, await table("one SKU", 1, 50)];
  for (const roundTripMs of [0, 10, 50]) tables.push(await table("1,000 SKUs", 1000, roundTripMs));
  const name = `batched over the better of ${RIVALS.join(" and ")}`;
  return {
    tables,
    targets: [
      { name: `${name}, on loopback`, value: lead(near), atLeast: 2 },
      { name: `${name}, 10 ms away`, value: lead(far), atLeast: 5 },
    ],
  };
}

function lead(table: Table): number {
  const rate = (name: string): number => figure(table, name, "perSecond");
  return rate("batched") / Math.max(...RIVALS.map(rate));
}
