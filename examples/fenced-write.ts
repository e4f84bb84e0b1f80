// A read-modify-write that loses no update, even if two callers both believe they hold the lock.
import { type Lock, LockError, Locks } from "fencepost";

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
    // The database, and not the lock, knows whether the write happened. So `lost` is no failure.
    let balance: number | undefined;
    try {
      await locks.request("savings", { waitMs: 10_000 }, async (lock) => {
        balance = await addInterest(env, lock);
      });
    } catch (error) {
      if (!(error instanceof LockError && ["busy", "lost"].includes(error.code))) throw error;
    }
    if (balance === undefined) return new Response("nothing was written", { status: 409 });
    return Response.json({ balance });
  },
} satisfies ExportedHandler<Env>;

/** The new balance, or nothing if a later holder has come in between. */
async function addInterest(env: Env, { fence }: Lock): Promise<number | undefined> {
  // The read stamps the fence. If only writes did, an earlier holder could still write between this
  // read and the write below, and its update would be overwritten.
  const stamp = "UPDATE savings SET fence = ?1 WHERE fence <= ?1 RETURNING cents";
  const cents = await env.DB.prepare(stamp).bind(fence).first<number>("cents");
  if (cents === null) return undefined;

  const { percent } = await (await fetch(`${env.PARTNER_URL}/rate`)).json<{ percent: number }>();
  const balance = cents + Math.round((cents * percent) / 100);

  const write = "UPDATE savings SET cents = ?2 WHERE fence = ?1";
  const { meta } = await env.DB.prepare(write).bind(fence, balance).run();
  return meta.changes > 0 ? balance : undefined;
}
