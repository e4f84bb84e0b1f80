import { Locks } from "fencepost";

const locks = Locks.fromEnv();

async function mayEnd(name) {
  const reply = await fetch(process.env.UPSTASH_REDIS_REST_URL, {
    method: "POST",
    headers: { authorization: `Bearer ${process.env.UPSTASH_REDIS_REST_TOKEN}` },
    // The second key gets this past Next's cache.
    body: JSON.stringify(["EXISTS", `end-${name}`, `${Math.random()}`]),
  });
  return (await reply.json()).result === 1;
}

/** Holds the lock until the test sets a key in Redis. */
export function hold(name) {
  return locks.request(name, { leaseMs: 5000 }, async () => {
    while (!(await mayEnd(name))) await new Promise((resolve) => setTimeout(resolve, 200));
    return `held ${name} to the end`;
  });
}
