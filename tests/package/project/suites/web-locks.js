// What the Web Locks specification asks for. These cases also run on Chromium's navigator.locks.
import {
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

const shared = { mode: "shared" };

function waiting(locks, name, count) {
  const isReached = async () => (await modes(locks, name)).pending.length === count;
  return until(`${count} requests wait`, isReached);
}

export const exclusive = {
  async "query lists a request straight after it is made"({ locks, name }) {
    let end;
    const ended = new Promise((resolve) => (end = resolve));
    const requests = [locks.request(name, () => ended), locks.request(name, () => ended)];
    const { held, pending } = await modes(locks, name);
    same([...held, ...pending], ["exclusive", "exclusive"]);
    end();
    await Promise.all(requests);
  },

  async "gives the callback its lock, and resolves with its result"({ locks, name }) {
    same(await locks.request(name, (lock) => [lock.name, lock.mode]), [name, "exclusive"]);
    same(await locks.request(name, {}, async () => 7), 7);
    same(await locks.request(name, undefined, () => 8), 8);
    same(await locks.request(name, null, () => 9), 9);
  },

  async "never calls back before request has returned"({ locks, name }) {
    let hasReturned = false;
    const result = locks.request(name, () => hasReturned);
    hasReturned = true;
    same(await result, true);
  },

  async "rejects with whatever the callback threw, and releases"({ locks, name }) {
    for (const thrown of [new RangeError("mine"), "text", undefined, { then: never }]) {
      const throwing = () => {
        throw thrown;
      };
      for (const callback of [throwing, async () => throwing()]) {
        const { reason } = await rejection(locks.request(name, callback));
        check(reason === thrown, "the reason is the very value that was thrown");
      }
    }
    same(await isFree(locks, name), true);
  },

  async "holds the lock until the callback's promise settles"({ locks, name }) {
    const holder = await hold(locks, name);
    same(await isFree(locks, name), false);
    await holder.release();
    same(await isFree(locks, name), true);
  },

  async "grants one at a time, in call order"({ locks, name }) {
    const events = [];
    const indexes = [...Array(8).keys()];
    const section = (index) => async () => {
      events.push(`in ${index}`);
      await sleep(2);
      events.push(`out ${index}`);
    };
    await Promise.all(indexes.map((index) => locks.request(name, section(index))));
    same(
      events,
      indexes.flatMap((index) => [`in ${index}`, `out ${index}`]),
    );
  },

  async "is not re-entrant, and keeps names apart"({ locks, name }) {
    await locks.request(name, async () => {
      same(await isFree(locks, name), false);
      for (const other of [`${name} `, name.toUpperCase(), `${name}/..`]) {
        same(await isFree(locks, other), true);
      }
    });
  },

  async "takes any text as a name"({ locks, name }) {
    const odd = `${name} é🔒 %2F?#,{a}'"\\-`;
    await locks.request(odd, async (lock) => {
      same(lock.name, odd);
      same(await isFree(locks, odd), false);
    });
  },

  async "rejects arguments of the wrong type with a TypeError"({ locks, name }) {
    const calls = [
      [],
      [name],
      [name, {}],
      [name, {}, "callback"],
      [name, never, undefined],
      [name, 5, never],
      [name, { mode: "both" }, never],
      [name, { mode: null }, never],
      [name, { signal: {} }, never],
      [name, { signal: null }, never],
    ];
    for (const call of calls) {
      const { reason } = await rejection(locks.request(...call));
      check(reason instanceof TypeError, `${JSON.stringify(call)} is a TypeError, not ${reason}`);
    }
  },

  async "rejects what cannot be combined with a NotSupportedError"({ locks, name }) {
    const { signal } = new AbortController();
    const notSupported = { name: "NotSupportedError" };
    await rejects(locks.request(`-${name}`, never), notSupported);
    await rejects(locks.request(name, { steal: true, ifAvailable: true }, never), notSupported);
    await rejects(locks.request(name, { steal: true, ...shared }, never), notSupported);
    await rejects(locks.request(name, { steal: true, signal }, never), notSupported);
    await rejects(locks.request(name, { ifAvailable: true, signal }, never), notSupported);
  },

  async "ifAvailable passes on what the callback makes of null"({ locks, name }) {
    const holder = await hold(locks, name);
    same(await locks.request(name, { ifAvailable: true }, (lock) => [lock]), [null]);
    const refuse = () => Promise.reject(new RangeError("busy"));
    await rejects(locks.request(name, { ifAvailable: true }, refuse), { name: "RangeError" });
    same(await modes(locks, name), { held: ["exclusive"], pending: [] });
    await holder.release();
  },

  async "ifAvailable does not overtake an earlier call"({ locks, name }) {
    const [holder, wasFree] = await Promise.all([hold(locks, name), isFree(locks, name)]);
    same(wasFree, false);
    await holder.release();
  },

  async "a signal that has aborted rejects with its reason"({ locks, name }) {
    const signal = AbortSignal.abort("my reason");
    same(await rejection(locks.request(name, { signal }, never)), { reason: "my reason" });
  },

  async "an abort right after the call wins over a free lock"({ locks, name }) {
    const controller = new AbortController();
    const request = locks.request(name, { signal: controller.signal }, never);
    controller.abort();
    await rejects(request, { name: "AbortError" });
    same(await locks.request(name, () => "next"), "next");
  },

  async "an abort takes a waiter out of the queue"({ locks, name }) {
    const holder = await hold(locks, name);
    const controller = new AbortController();
    const doomed = locks.request(name, { signal: controller.signal }, never);
    const behind = locks.request(name, () => "granted");
    await waiting(locks, name, 2);
    controller.abort("my reason");
    same(await rejection(doomed), { reason: "my reason" });
    await waiting(locks, name, 1);
    await holder.release();
    same(await behind, "granted");
  },

  async "an abort after the grant changes nothing"({ locks, name }) {
    const controller = new AbortController();
    const wasFree = await locks.request(name, { signal: controller.signal }, () => {
      controller.abort();
      return isFree(locks, name);
    });
    same(wasFree, false);
  },

  async "query lists what is held and what waits"({ locks, name }) {
    same(await modes(locks, name), { held: [], pending: [] });
    const holder = await hold(locks, name);
    const next = locks.request(name, () => {});
    same(await modes(locks, name), { held: ["exclusive"], pending: ["exclusive"] });
    const { held, pending } = await locks.query();
    const ids = [...held, ...pending].map(({ clientId }) => clientId);
    check(typeof ids[0] === "string" && ids.every((id) => id === ids[0]), "one client has one id");
    await Promise.all([holder.release(), next]);
    same(await modes(locks, name), { held: [], pending: [] });
  },
};

export const queued = {
  async "shared holders are in together, and keep an exclusive one out"({ locks, name }) {
    const [first, second] = await Promise.all([
      hold(locks, name, shared),
      hold(locks, name, shared),
    ]);
    same(first.lock.mode, "shared");
    await first.release();
    same([await isFree(locks, name), await isFree(locks, name, shared)], [false, true]);
    await second.release();
    same(await isFree(locks, name), true);
  },

  async "a shared request waits behind an exclusive one"({ locks, name }) {
    const reader = await hold(locks, name, shared);
    const order = [];
    const later = ["exclusive", "shared", "exclusive"].map((mode, index) =>
      locks.request(name, { mode }, () => order.push(index)),
    );
    same(await isFree(locks, name, shared), false);
    same((await modes(locks, name)).pending, ["exclusive", "shared", "exclusive"]);
    await Promise.all([reader.release(), ...later]);
    same(order, [0, 1, 2]);
  },

  async "steal takes a free lock"({ locks, name }) {
    same(await locks.request(name, { steal: true }, () => isFree(locks, name)), false);
  },

  async "steal goes ahead of the queue, and the holder gets an AbortError"({ locks, name }) {
    const victim = await hold(locks, name);
    const order = [];
    const waiter = locks.request(name, () => order.push("waiter"));
    const thief = await hold(locks, name, { steal: true });
    await rejects(victim.release(), { name: "AbortError" });
    same(await isFree(locks, name), false);
    order.push("thief");
    await Promise.all([thief.release(), waiter]);
    same(order, ["thief", "waiter"]);
  },

  async "steal breaks every shared hold"({ locks, name }) {
    const readers = await Promise.all([hold(locks, name, shared), hold(locks, name, shared)]);
    await locks.request(name, { steal: true }, () => {});
    for (const reader of readers) await rejects(reader.release(), { name: "AbortError" });
  },
};

/** Chromium leaves the shared request waiting until the holder has released. */
export const unlikeChromium = {
  async "aborting an exclusive waiter lets the shared one behind it in"({ locks, name }) {
    const reader = await hold(locks, name, shared);
    const controller = new AbortController();
    const writer = locks.request(name, { signal: controller.signal }, never);
    const behind = locks.request(name, shared, () => "granted");
    same(await isFree(locks, name, shared), false);
    controller.abort();
    await rejects(writer, { name: "AbortError" });
    same(await behind, "granted");
    await reader.release();
  },
};
