// A read-modify-write that loses no update, even if two callers both believe they hold the lock.
import { type Batch, LockError, Locks } from "fencepost";

interface Env {
  DB: D1Database;
  PARTNER_URL: string;
  UPSTASH_REDIS_REST_URL: string;
  UPSTASH_REDIS_REST_TOKEN: string;
}

export default {
  async fetch(request, env, context): Promise<Response> {
    if (request.method !== "POST") return new Response("use POST", { status: 405 });
    const locks = Locks.fromEnv(env).withContext(context);
    try {
      const balance = await locks.transaction("savings", env.DB, { waitMs: 10_000 }, (batch) =>
        addInterest(env, batch),
      );
      return Response.json({ balance });
    } catch (error) {
      if (!(error instanceof LockError && ["busy", "lost"].includes(error.code))) throw error;
      return new Response("nothing was written", { status: 409 });
    }
  },
} satisfies ExportedHandler<Env>;

async function addInterest(env: Env, batch: Batch<D1PreparedStatement>): Promise<number> {
  const { DB, PARTNER_URL } = env;
  const [{ cents }] = await batch.read<{ cents: number }>(DB.prepare("SELECT cents FROM savings"));

  const rate = await fetch(`${PARTNER_URL}/rate`);
  if (!rate.ok) throw new Error(`the rate could not be had: ${rate.status}`);
  const { percent } = await rate.json<{ percent: number }>();

  const balance = cents + Math.round((cents * percent) / 100);
  batch.add(DB.prepare("UPDATE savings SET cents = ?").bind(balance));
  return balance;
}
