// Inside someone else's process, the package behaves as a hand-written one would.
import assert from "node:assert/strict";
import { AsyncLocalStorage } from "node:async_hooks";
import { once } from "node:events";
import { after, test } from "node:test";

import { claimablePort } from "../../scripts/lib/ports.ts";
import { fromRoot, startRedis, times, until } from "../support/index.ts";
import { useProxied } from "./project/suites/proxied.js";
import { Project, redisVars } from "./support/project.js";

const [project, redis] = await Promise.all([Project.install(), startRedis()]);
after(() => Promise.all([project.remove(), redis.stop()]));
const { Locks } = await project.importPackage();

const server = { url: redis.url, token: redis.token };
const context = new AsyncLocalStorage();
const callers = ["caller-a", "caller-b", "caller-c"];

/** Starts the work of every caller in the same tick, each in a context of its own. */
function asEachCaller(work) {
  return Promise.all(callers.map((caller) => context.run(caller, work, caller)));
}

for (const major of [20, 24]) {
  test(`Node ${major} sees no warning, unhandled rejection or changed global`, async () => {
    const node = (await project.run(fromRoot("scripts/find-node"), [`${major}`])).trim();
    const noticed = await project.run(node, ["node/quiet.js"], { env: redisVars(redis) });
    assert.deepEqual(JSON.parse(noticed), []);
  });
}

test("a callback runs in its caller's context, after a wait behind others", async () => {
  const locks = Locks.redis(server);
  assert.deepEqual(
    await asEachCaller(() => locks.request("shared", () => context.getStore())),
    callers,
  );
});

test("a listener of the lock's signal runs in its holder's context", async () => {
  const locks = Locks.memory();
  const heard = asEachCaller(async (name) => {
    const { signal } = await locks.acquire(name);
    return new Promise((resolve) => (signal.onabort = () => resolve(context.getStore())));
  });
  await until("all hold", async () => (await locks.query()).held.length === callers.length);
  await context.run("thief", () => locks.request(callers, { steal: true }, () => {}));
  assert.deepEqual(await heard, callers);
});

test("fetch is called in the context of a caller whose lock the call is for", async () => {
  const calls = [];
  const spy = (url, init) => {
    calls.push({ caller: context.getStore(), body: init.body });
    return fetch(url, init);
  };
  const locks = Locks.redis({ ...server, fetch: spy });
  const renewals = (name) =>
    calls.filter(({ body }) => body.includes('"renew"') && body.includes(name)).length;
  await asEachCaller(async (name) => {
    await locks.request(name, { leaseMs: 3000 }, async (lock) => {
      await until("a renewal", () => renewals(name) > 0);
      await Promise.all([lock.extend(60_000), locks.inspect(name)]);
    });
  });
  assert.deepEqual(
    calls.filter(({ caller, body }) => !body.includes(caller)),
    [],
  );
  assert.deepEqual(new Set(calls.map(({ caller }) => caller)), new Set(callers));
});

test("one signal ends all of its waits, also after others have ended", async () => {
  const locks = Locks.memory();
  const controller = new AbortController();
  const { signal } = controller;
  await locks.request("a", { signal }, async () => {
    const waits = times(3, () => locks.acquire("a", { signal }).catch((reason) => reason));
    await locks.request("b", { signal }, () => {});
    controller.abort("stop");
    assert.deepEqual(await waits, ["stop", "stop", "stop"]);
  });
});

const unreachable = { url: `http://127.0.0.1:${await claimablePort(0)}`, token: "token" };
const steal = (locks) => locks.request("a", { steal: true }, () => {});
const failures = {
  "a wrong name": (locks) => locks.acquire(""),
  "a busy lock": (locks) => locks.request("taken", { waitMs: 10 }, () => {}),
  "a busy job": (locks) => locks.once("taken", { keepMs: 1000, waitMs: 10 }, () => {}),
  "a wrong lease": (locks) => locks.resume("wrong"),
  "a wrong URL": async () => {
    await undefined;
    Locks.redis({ url: "nowhere", token: "token" });
  },
  "a wrong re-entry": (locks) => locks.request("a", (lock) => lock.reenter("b", () => {})),
  "an outage": () => Locks.redis(unreachable).inspect("a"),
  "a loss": (locks) => locks.request("a", () => steal(locks)),
  "a loss that the signal told of": (locks) =>
    locks.request("a", ({ signal }) => Promise.all([once(signal, "abort"), steal(locks)])),
  "extending a lost lock": (_, lost) => lost.extend(1000),
  "releasing a lost lock": (_, lost) => lost.release(),
};

for (const [title, fail] of Object.entries(failures)) {
  test(`the stack of ${title} leads to the caller`, async () => {
    for (const locks of [Locks.memory(), Locks.memory().withContext({ waitUntil() {} })]) {
      const [taken, lost] = [await locks.acquire("taken"), await locks.acquire("a")];
      await Promise.all([once(lost.signal, "abort"), steal(locks)]);
      async function theCaller() {
        await fail(locks, lost);
      }
      const error = await theCaller().then(assert.fail, (error) => error);
      await taken.release();
      assert.match(error.stack, /at (async )?theCaller /);
    }
  });
}

test("what a callback throws keeps its own stack", async () => {
  const error = new Error("mine");
  const { stack } = error;
  await assert.rejects(
    Locks.memory().request("a", () => Promise.reject(error)),
    (thrown) => thrown === error && thrown.stack === stack,
  );
});

test("clients and locks work behind a Proxy that wraps whatever it gives", async () => {
  const wrap = (value) =>
    ["[object Object]", "[object Array]"].includes(Object.prototype.toString.call(value))
      ? new Proxy(value, { get: (...args) => wrap(Reflect.get(...args)) })
      : value;
  await useProxied(Locks, wrap);
});

test("a lock shows only its data to whoever copies it", async () => {
  const copy = await Locks.memory().request("a", (lock) => structuredClone({ ...lock }));
  assert.deepEqual(Object.keys(copy), ["name", "names", "mode", "fence", "fences"]);
});
