// Drops the last reference to a held lock, and prints how many hold it after garbage collection.
import { Locks } from "fencepost";

import { until } from "../suites/support.js";

const locks = Locks.memory();
let isCollected = false;
const registry = new FinalizationRegistry(() => (isCollected = true));
await locks
  .acquire("leader", { leaseMs: 600_000, renew: false })
  .then((lock) => registry.register(lock));

await until("the lock's object is collected", () => (globalThis.gc(), isCollected));
// Each registry is cleaned up in a task of its own.
for (let turn = 0; turn < 10; turn++) await new Promise((resolve) => setTimeout(resolve));
console.log((await locks.inspect("leader")).holders.length);
