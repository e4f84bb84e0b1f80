import { check, same } from "./support.js";

/** Uses every member of a client and of its locks, each behind the Proxy that `wrap` gives. */
export async function useProxied(Locks, wrap) {
  const locks = wrap(Locks.memory());
  const lock = wrap(await locks.acquire(wrap(["b", "a"]), wrap({ leaseMs: 60_000 })));
  same([lock.names, lock.held, lock.signal.aborted], [["a", "b"], true, false]);
  await lock.extend(120_000);
  same(await lock.reenter("a", (inner) => wrap(inner).held), true);
  same((await locks.query()).held.length, 2);
  same((await locks.inspect("a")).holders.length, 1);
  same(await locks.list(), ["a", "b"]);

  const resumed = wrap(await locks.resume(lock.detach()));
  await resumed.release();
  await resumed[Symbol.asyncDispose]();
  check(!resumed.held, "a released lock is not held");

  const isHeld = (lock) => wrap(lock).held;
  same(await wrap(locks.withContext({ waitUntil() {} })).request("a", isHeld), true);
  same(await locks.once("job", { keepMs: 1000 }, isHeld), { ran: true, value: true });
  same(await locks.lead("leader", isHeld), true);
  await locks.close();
}
