// Faults between a user's client and its server.
import assert from "node:assert/strict";

import { until } from "../../support/index.ts";
import { aborted, isFree, sleep } from "../project/suites/support.js";

/** No test outlasts this lease, so whoever gets in was let in, and did not wait for an expiry. */
export const patient = { leaseMs: 300_000, waitMs: 60_000 };

/** Matches the next request for an operation, and remembers that it came. */
function next(operation) {
  const matches = (bytes) => (matches.wasSeen = bytes.includes(operation));
  return matches;
}

async function assertFreed(locks, name) {
  await locks.request(name, patient, () => {});
}

/** A client may take seconds to reconnect. */
export function untilReachable(locks) {
  return until("the client to reconnect", () => locks.inspect("any").catch(() => false));
}

export function untilWaiting(locks, name, count = 1) {
  return until("its place in the queue", async () => (await locks.inspect(name)).waiting === count);
}

function cutOff(proxy) {
  proxy.isRefusing = true;
  proxy.cut();
}

const LOSSES = { request: "dropNextRequest", reply: "dropNextReply" };

export const ofLostMessages = Object.assign(
  {},
  ...Object.entries(LOSSES).map(([what, drop]) => ({
    async [`an acquire whose ${what} is lost needs one release`]({ locks, other, proxy, name }) {
      const acquire = next("acquire");
      proxy[drop](acquire);
      const lock = await locks.acquire(name, patient);
      assert.ok(acquire.wasSeen);
      assert.equal(await isFree(other, name), false);
      await lock.release();
      assert.equal(await isFree(other, name), true);
    },

    async [`a release whose ${what} is lost is no loss`]({ locks, other, proxy, name }) {
      const release = next("release");
      await locks.request(name, patient, () => proxy[drop](release));
      assert.ok(release.wasSeen);
      assert.equal(await isFree(other, name), true);
    },

    async [`a release whose ${what} is lost hides no theft`]({ locks, other, proxy, name }) {
      const release = next("release");
      const robbed = locks.request(name, patient, async () => {
        await other.request(name, { steal: true }, () => {});
        proxy[drop](release);
      });
      await assert.rejects(robbed, { code: "lost" });
      assert.ok(release.wasSeen);
    },

    async [`a renewal whose ${what} is lost is sent again`]({ locks, other, proxy, name }) {
      const renew = next("renew");
      const lock = await locks.acquire(name, patient);
      proxy[drop](renew);
      await lock.extend(900_000);
      assert.ok(renew.wasSeen);
      assert.ok((await other.inspect(name)).holders[0].expiresInMs > 600_000);
      await lock.release();
    },

    async [`a resume whose ${what} is lost has one holder`]({ locks, other, proxy, name }) {
      const transfer = next("transfer");
      const lease = (await other.acquire(name, patient)).detach();
      proxy[drop](transfer);
      const resumed = await locks.resume(lease);
      assert.ok(transfer.wasSeen);
      await assert.rejects(other.resume(lease), { code: "lost" });
      await resumed.release();
    },
  })),
);

export const ofTheNetwork = {
  ...ofLostMessages,

  async "a holder that is cut off is told first"({ locks, other, proxy, name }) {
    const lock = await locks.acquire(name, { leaseMs: 3000 });
    cutOff(proxy);
    await other.request(name, patient, () => assert.equal(lock.held, false));
    await aborted(lock.signal);
  },

  async "a waiter outlasts an outage"({ locks, other, proxy, name }) {
    const holder = await other.acquire(name, patient);
    const waiter = locks.acquire(name, patient);
    // The second ask shows that the answer to the first has arrived.
    for (let ask = 0; ask < 2; ask++) {
      await new Promise((seen) => (proxy.onRequest = (it) => it.includes("acquire") && seen()));
    }
    cutOff(proxy);
    await holder.release();
    await sleep(300);
    proxy.isRefusing = false;
    await (await waiter).release();
  },

  async "an unreachable server is never busy"({ locks, other, proxy, name }) {
    cutOff(proxy);
    for (const options of [{ waitMs: 500 }, { ifAvailable: true }]) {
      await assert.rejects(locks.acquire(name, options), { code: "unavailable" });
    }
    proxy.isRefusing = false;
    await untilReachable(locks);
    await assertFreed(other, name);
  },

  async "a release that fails in an outage can be repeated"({ locks, other, proxy, name }) {
    const lock = await locks.acquire(name, patient);
    proxy.onRequest = (bytes) => bytes.includes("release") && cutOff(proxy);
    await assert.rejects(lock.release(), { code: /^(unavailable|outcome_unknown)$/ });
    [proxy.onRequest, proxy.isRefusing] = [undefined, false];
    await untilReachable(locks);
    await lock.release();
    await assertFreed(other, name);
  },

  async "a request that hangs is given up, and takes nothing when it arrives"(scene) {
    const { locks, other, proxy, name } = scene;
    const hold = proxy.hold("requests", next("acquire"));
    const stop = new AbortController();
    const request = locks.acquire(name, { ...patient, signal: stop.signal });
    await hold.reached;
    stop.abort("enough");
    await assert.rejects(request, (reason) => reason === "enough");
    await sleep(1000);
    hold.release();
    await locks.close();
    await assertFreed(other, name);
  },

  async "a client that hears nothing keeps nobody else waiting"({ locks, other, proxy, name }) {
    const hold = proxy.hold("replies", next("release"));
    const section = locks.request(name, patient, () => {});
    await hold.reached;
    await assertFreed(other, name);
    hold.release();
    await section;
  },
};

export const ofPushes = {
  async "a waiter whose pushes are lost still gets its turn"({ locks, other, proxy, name }) {
    const holder = await other.acquire(name, patient);
    const hold = proxy.hold("replies", (bytes) => /subscribe/i.test(bytes));
    const waiter = locks.acquire(name, patient);
    await hold.reached;
    await holder.release();
    await (await waiter).release();
    hold.release();
  },
};

/** These disturb every name, so they run in turn, on a server that is theirs. */
export const ofTheServer = {
  async "a hung server is given up, and keeps no lock for it"({ locks, other, server, name }) {
    await server.pause();
    const attempt = locks.acquire(name, { ...patient, waitMs: 300 });
    await assert.rejects(attempt, { code: "unavailable" }).finally(() => server.resume());
    await assertFreed(other, name);
  },

  async "after lost data the fence still rises, and the holder is told"(scene) {
    const { locks, other, server, name } = scene;
    const first = await locks.acquire(name, patient);
    await server.wipe();
    const second = await other.acquire(name, patient);
    assert.ok(second.fence > first.fence);
    await assert.rejects(first.release(), { code: "lost" });
    await second.release();
  },

  async "after a restart without its data, the same clients go on"(scene) {
    const { locks, other, server, name } = scene;
    const first = await locks.acquire(name, patient);
    await server.restart();
    await Promise.all([locks, other].map(untilReachable));
    await assert.rejects(first.extend(600_000), { code: "lost" });
    const second = await other.acquire(name, patient);
    assert.ok(second.fence > first.fence);
    const waiter = locks.acquire(name, patient);
    await untilWaiting(other, name);
    await second.release();
    await (await waiter).release();
  },
};
