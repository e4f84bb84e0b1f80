// What Fencepost adds to the Web Locks API. `other` is a second client of the same store.
import {
  aborted,
  answered,
  check,
  hold,
  isFree,
  modes,
  never,
  rejection,
  rejects,
  same,
  sleep,
  until,
} from "./support.js";

const [busy, lost] = [{ code: "busy" }, { code: "lost" }];

export const exclusive = {
  async "two clients lose no update, and see rising fences"({ locks, other, name, isFenced }) {
    let count = 0;
    const fences = [];
    const increment = async ({ fence }) => {
      const read = count;
      await sleep(2);
      count = read + 1;
      fences.push(fence);
    };
    await Promise.all(
      [...Array(10).keys()].map((i) => (i % 2 ? locks : other).request(name, increment)),
    );
    same(count, 10);
    const rises = (fence, i) => Number.isSafeInteger(fence) && fence > (fences[i - 1] ?? 0);
    check(
      fences.every(isFenced ? rises : (fence) => fence === null),
      `the fences are right: ${fences}`,
    );
  },

  async "waitMs ends in busy, or in null with ifAvailable"({ locks, other, name }) {
    const lock = await locks.acquire(name);
    await rejects(other.request(name, { waitMs: 0 }, never), busy);
    await rejects(
      answered(() => other.acquire(name, { waitMs: 30.5 })),
      busy,
    );
    same(await other.acquire(name, { ifAvailable: true }), null);
    same(await answered(() => other.acquire(name, { ifAvailable: true, waitMs: 30 })), null);
    await lock.release();
    same(await isFree(other, name), true);
  },

  async "a release may be repeated, and does not abort the signal"({ locks, other, name }) {
    const lock = await locks.acquire(name);
    const { signal } = lock;
    same(lock.held, true);
    await lock[Symbol.asyncDispose]();
    const next = await other.acquire(name, { waitMs: 0 });
    await lock.release();
    same([lock.held, signal.aborted, await isFree(locks, name)], [false, false, false]);
    await rejects(lock.extend(1000), lost);
    await next.release();
  },

  async "an array of names is taken all or none"({ locks, other, name, isFenced }) {
    const [a, b] = [`${name}:a`, `${name}:b`];
    const holder = await hold(other, b);
    same(await isFree(locks, [a, b]), false);
    same(await isFree(other, a), true);
    await holder.release();
    await locks.request([b, a, b], async (lock) => {
      same([lock.name, lock.names, Object.keys(lock.fences)], [a, [a, b], [a, b]]);
      same(Object.values(lock.fences), [lock.fence, lock.fence]);
      same(lock.fence > holder.lock.fence, isFenced);
      same([await isFree(other, a), await isFree(other, b)], [false, false]);
    });
  },

  async "re-entry goes through the lock"({ locks, other, name }) {
    const [a, b] = [`${name}:a`, `${name}:b`];
    await locks.request([a, b], async (lock) => {
      same(await lock.reenter(b, (inner) => [inner.names, inner.fence]), [[b], lock.fences[b]]);
      same([lock.held, await isFree(other, b)], [true, false]);
      await rejects(lock.reenter(name, never), { code: "invalid" });
    });
  },

  async "renewal outlasts the lease"({ locks, other, name }) {
    await locks.request(name, { leaseMs: 4000 }, async ({ signal }) => {
      await sleep(4200);
      same([signal.aborted, await isFree(other, name)], [false, false]);
    });
  },

  async "a lost lease aborts the signal, and request waits for the callback"({
    locks,
    other,
    name,
  }) {
    let signal, next;
    const request = locks.request(name, { leaseMs: 1500, renew: false }, async (lock) => {
      signal = lock.signal;
      await aborted(signal);
      next = await other.acquire(name);
      throw new RangeError("mine");
    });
    const { reason } = await rejection(request);
    same([reason.code, reason.cause?.name, signal.reason === reason], ["lost", "RangeError", true]);
    // The late release left the next holder alone.
    await next.release();
  },

  async "a holder past maxHoldMs loses its lease, but not what it returned"({ locks, name }) {
    const hung = async ({ signal }) => (await aborted(signal), "paid");
    await rejects(locks.request(name, { leaseMs: 1500, maxHoldMs: 1 }, hung), {
      ...lost,
      value: "paid",
    });
  },

  async "extend lengthens the lease, as inspect shows"({ locks, other, name }) {
    same((await other.inspect(name)).holders, []);
    const lock = await locks.acquire(name, { renew: false });
    await lock.extend(600_000);
    const { holders } = await other.inspect(name);
    same(
      holders.map(({ mode }) => mode),
      ["exclusive"],
    );
    check(holders[0].expiresInMs > 500_000, `${holders[0].expiresInMs} ms is the longer lease`);
    await lock.release();
  },

  async "a detached lock stays taken until its next holder releases it"({ locks, other, name }) {
    const lock = await locks.acquire(name, { leaseMs: 60_000 });
    const lease = lock.detach();
    await lock[Symbol.asyncDispose]();
    same([lock.held, await isFree(other, name)], [false, false]);
    const resumed = await other.resume(lease);
    same([resumed.name, resumed.fence], [name, lock.fence]);
    await resumed.release();
    same(await isFree(locks, name), true);
    await rejects(other.resume(lease), lost);
  },

  async "a lease that is delivered twice has one holder"({ locks, other, name }) {
    const lock = await locks.acquire(name, { leaseMs: 60_000 });
    const lease = lock.detach();
    const outcomes = await Promise.allSettled([locks.resume(lease), other.resume(lease)]);
    const [won, failed] = outcomes.sort((a, b) => a.status.localeCompare(b.status));
    same([won.value?.fence, failed.reason?.code], [lock.fence, "lost"]);
    await won.value.release();
  },

  async "close cancels waits, tells holders, and frees nothing early"({ locks, name }) {
    const holder = await hold(locks, name);
    const waiter = rejects(locks.request(name, never), { code: "cancelled" });
    await until("it waits", async () => (await modes(locks, name)).pending.length === 1);
    await Promise.all([locks.close(), waiter]);
    same(holder.lock.signal.reason.code, "lost");
    const { holders, waiting } = await locks.inspect(name);
    same([holders.length, waiting ?? 0], [1, 0]);
    await rejects(holder.release(), lost);
    same((await locks.inspect(name)).holders, []);
    await rejects(locks.acquire(name), { code: "cancelled" });
  },
};

export const queued = {
  async "permits let that many in"({ locks, other, name }) {
    const two = { permits: 2 };
    const [first, second] = [await locks.acquire(name, two), await other.acquire(name, two)];
    const third = other.acquire(name, two);
    await until("the third waits", async () => (await locks.inspect(name)).waiting === 1);
    const { holders } = await locks.inspect(name);
    const expected = [first, second].map(({ fence }) => ["shared", 2, fence]);
    same(
      holders.map(({ mode, permits, fence }) => [mode, permits, fence]),
      expected,
    );
    await first.release();
    await Promise.all([second.release(), (await third).release()]);
  },

  async "inspect and list tell who holds what"({ locks, other, name, kind }) {
    await locks.request([name, `${name}:2`], { label: "wéb-3 job 81" }, async () => {
      const [{ label, heldForMs }] = (await other.inspect(name)).holders;
      same([label, heldForMs >= 0 && heldForMs !== null], ["wéb-3 job 81", true]);
      if (kind === "service") await rejects(other.list(), { code: "unsupported" });
      else same(await other.list({ prefix: name }), [name, `${name}:2`]);
    });
  },

  async "re-entry under a shared lock must say that it shares"({ locks, name }) {
    for (const options of [{ mode: "shared" }, { permits: 2 }]) {
      await locks.request(name, options, async (lock) => {
        await rejects(lock.reenter(name, never), { code: "invalid" });
        same(await lock.reenter(name, { mode: "shared" }, (inner) => inner.held), true);
      });
    }
  },

  async "a holder learns of another client's theft"({ locks, other, name }) {
    const victim = await locks.acquire(name);
    const { signal } = victim;
    const thief = await other.acquire(name, { steal: true });
    check(thief.fence > victim.fence, "the thief's fence is greater");
    await rejects(victim.extend(1000), lost);
    await aborted(signal);
    await rejects(victim[Symbol.asyncDispose](), lost);
    await thief.release();
  },
};

export const unqueued = {
  async "what needs a queue is unsupported"({ locks, name }) {
    for (const options of [{ mode: "shared" }, { permits: 2 }, { steal: true }]) {
      await rejects(locks.request(name, options, never), { code: "unsupported" });
    }
  },
};
