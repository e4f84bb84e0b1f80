import { env } from "cloudflare:workers";
import { Locks } from "fencepost";

import { increment } from "../suites/contend.js";
import { runCase } from "../suites/index.js";

const redis = { url: env.UPSTASH_REDIS_REST_URL, token: env.UPSTASH_REDIS_REST_TOKEN };

// Made while the module loads, and shared by all requests.
const clients: Record<string, Locks | undefined> = {
  memory: Locks.memory(),
  fair: Locks.fromEnv(env),
  spin: Locks.fromEnv(env, { protocol: "spin", prefix: "spin:" }),
  pubsub: Locks.fromEnv(env, { protocol: "pubsub", prefix: "pubsub:" }),
  d1: env.DB && Locks.d1(env.DB),
};

/** No lease runs out during a test, so a lock that comes free was released. */
const unrenewed = { leaseMs: 600_000, renew: false };

export default {
  async fetch(request: Request, _env: unknown, context: ExecutionContext): Promise<Response> {
    const [, action, client = "", key = ""] = new URL(request.url).pathname.split("/");
    const locks = clients[client] as Locks;
    const work = (): Promise<string> => fetch(env.PARTNER_URL).then((reply) => reply.text());
    try {
      if (action === "increment") {
        return Response.json(await locks.request(key, () => increment(redis, key)));
      } else if (action === "request") {
        await locks.withContext(context).request(key, unrenewed, work);
      } else if (action === "using") {
        await using lock = await locks.withContext(context).acquire(key, unrenewed);
        lock.signal.throwIfAborted();
        await work();
      } else if (action === "case") {
        const { store, title } = await request.json();
        await runCase(Locks, store.kind === "d1" ? { ...store, options: env.DB } : store, title);
      }
      return new Response("ok");
    } catch (error) {
      return new Response((error as Error).stack, { status: 500 });
    }
  },
};
