// Uses every kind of timer and connection, and then ends without closing anything.
import { Locks } from "fencepost";

import { until } from "../suites/support.js";

const hour = { leaseMs: 3_600_000, waitMs: 3_600_000 };

for (const protocol of ["fair", "spin", "pubsub"]) {
  const [locks, other] = [0, 1].map(() => Locks.fromEnv(undefined, { protocol, prefix: protocol }));
  const lock = await locks.acquire("idle", hour);
  lock.signal.throwIfAborted();
  const waiter = other.request("idle", hour, ({ signal }) => signal.throwIfAborted());
  await other.acquire("idle", { signal: AbortSignal.timeout(100) }).catch(() => {});
  await lock.release();
  await waiter;
  (await locks.acquire("detached", hour)).detach();
  await until("nothing is pending", async () => (await other.query()).pending.length === 0);
}
console.log("done");
