// Every mistake is an Error with a code and its cause, and leaves the client working.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { inspect } from "node:util";

import { Redis } from "ioredis";
import { Mutex } from "redis-semaphore";

import { claimablePort } from "../../scripts/lib/ports.ts";
import { Api, startRedis, TcpProxy } from "../support/index.ts";
import { Partner } from "./support/partner.js";
import { Project } from "./support/project.js";

const [project, redis] = await Promise.all([Project.install(), startRedis()]);
after(() => Promise.all([project.remove(), redis.stop()]));
const { Locks, LockError } = await project.importPackage();

const { url } = redis;
const token = "s3cret-t0ken";
const server = { url, token: redis.token };
const memory = Locks.memory();

async function assertFails(attempt, code, cause) {
  await assert.rejects(
    async () => attempt(),
    (error) => {
      assert.ok(error instanceof LockError || error instanceof TypeError, inspect(error));
      assert.equal(error.code, code, inspect(error));
      assert.match(error.message, cause);
      assert.ok(!inspect(error).includes(token), inspect(error));
      return true;
    },
  );
}

test("a wrong setting is invalid", async () => {
  const mistakes = [
    [() => Locks.redis(), /url must be a string, not undefined/],
    [() => Locks.redis(token), /options must be an object, not a string/],
    [() => Locks.redis({ url }), /token must be a string, not undefined/],
    [() => Locks.redis({ url, token: " " }), /token is empty/],
    [() => Locks.redis({ url, token: `${token}\nX: y` }), /token contains a space/],
    [() => Locks.redis({ url: token, token: url }), /must be https:\/\/ or http:\/\//],
    [() => Locks.redis({ url: `rediss://default:${token}@127.0.0.1:6379`, token }), /TCP address/],
    [() => Locks.redis({ url: `${url}?_token=${token}`, token }), /give the token apart/],
    [() => Locks.redis({ url: "http://127.0.0.1:99999", token }).acquire("a"), /host or port/],
    [() => Locks.redis({ url, token, protocol: "fast" }), /protocol must be .*, not "fast"/],
    [() => Locks.redis({ url, token, prefix: 1 }), /prefix must be a string/],
    [() => Locks.redis({ url, token, keyLocking: "no" }), /keyLocking must be a boolean/],
    [() => Locks.redis({ url, token, allowEviction: 1 }), /allowEviction must be a boolean/],
    [() => Locks.redis({ url, token, fetch: {} }), /fetch must be a function/],
    [() => Locks.service({ url, token, prefix: "a" }), /no option "prefix"/],
    [() => Locks.fromEnv({}), /UPSTASH_REDIS_REST_URL is not set/],
    [() => Locks.fromEnv({ UPSTASH_REDIS_REST_URL: url }), /UPSTASH_REDIS_REST_TOKEN is not set/],
    [() => Locks.redlock({ url, token }), /must be an array/],
    [() => Locks.redlock([{ url, token }]), /at least 3 nodes, not 1/],
    [() => Locks.redlock(Array(3).fill({ url, token })), /given twice/],
    [() => Locks.redlock(Array(3)), /url must be a string/],
    [() => Locks.d1(undefined), /D1 binding/],
    [() => memory.withContext(), /waitUntil must be a function/],
    [() => new Locks({ url, token }), /Locks\.redis/],
  ];
  for (const [attempt, cause] of mistakes) await assertFails(attempt, "invalid", cause);
});

test("a wrong name, option or lease is invalid, and takes no lock", async () => {
  const names = [
    [undefined, /name must be a string, not undefined/],
    [NaN, /name must be a string, not NaN/],
    [{ id: 1 }, /name must be a string, not an object/],
    [["a", null], /name must be a string, not null/],
    ["", /must not be empty/],
    ["a\n", /control characters/],
    ["\ud800", /lone surrogate/],
    ["é".repeat(513), /at most 1024 bytes, not 1026/],
    [[], /from 1 to 1000 names, not 0/],
    [[...Array(1001).keys()], /from 1 to 1000 names, not 1001/],
  ];
  for (const [name, cause] of names) {
    await assertFails(() => memory.acquire(name), "invalid", cause);
  }

  const options = [
    [{ leaseMS: 1000 }, /no option "leaseMS"/],
    [{ leaseMs: "1000" }, /leaseMs must be a number, not a string/],
    [{ leaseMs: 1000n }, /leaseMs must be a number, not a bigint/],
    [{ leaseMs: 0 }, /lease must be from 10 ms to 30 days, not 0 ms/],
    [{ leaseMs: 1e300 }, /lease must be from 10 ms to 30 days/],
    [{ leaseMs: -1 }, /leaseMs .* not -1/],
    [{ leaseMs: NaN }, /leaseMs .* not NaN/],
    [{ leaseMs: Infinity }, /leaseMs must be finite/],
    [{ waitMs: -1 }, /waitMs .* not -1/],
    [{ waitMs: null }, /waitMs .* not null/],
    [{ renew: "false" }, /renew must be a boolean/],
    [{ permits: 0 }, /permits must be from 1 to 10000, not 0/],
    [{ permits: 1.5 }, /permits .* not 1.5/],
    [{ permits: 2 ** 32 + 2 }, /permits .* not 4294967298/],
    [{ permits: 2, mode: "exclusive" }, /exclusive lock cannot have 2 permits/],
    [{ permits: 2, steal: true }, /only an exclusive request can steal/],
  ];
  for (const [option, cause] of options) {
    await assertFails(() => memory.acquire("a", option), "invalid", cause);
  }

  await assertFails(() => memory.inspect(""), "invalid", /must not be empty/);
  await assertFails(() => memory.resume(null), "invalid", /lease must be a string/);
  await assertFails(() => memory.resume(token), "invalid", /not a whole string from detach/);
  await memory.request("a", { waitMs: 0, leaseMs: 12_345.67 }, async (lock) => {
    await assertFails(() => lock.extend(), "invalid", /lease must be a number/);
    await assertFails(() => lock.extend(1), "invalid", /from 10 ms/);
    await assertFails(() => lock.reenter("a"), "invalid", /callback must be a function/);
  });
  assert.deepEqual(await memory.query(), { held: [], pending: [] });
});

test("settings work as they are pasted, and names as they are typed", async () => {
  const pasted = Locks.redis({ url: ` "${url}/"\r\n`, token: `'${redis.token}'\n` });
  await pasted.request(42, async (lock) => {
    assert.equal(lock.name, "42");
    assert.equal(await Locks.redis(server).acquire("42", { ifAvailable: true }), null);
  });
  assert.ok(await pasted.request("__proto__", ({ fences }) => fences["__proto__"] > 0));
});

test("the prefix, the key-locking flag and a custom fetch reach the wire", async () => {
  const commands = [];
  const spy = (to, init) => (commands.push(JSON.parse(init.body)), fetch(to, init));
  const options = { ...server, protocol: "spin", prefix: "app:", keyLocking: true, fetch: spy };
  await Locks.redis(options).request("job", async () => {
    const { body } = await new Api(url, redis.token).post("/", ["EXISTS", "app:job"]);
    assert.equal(body.result, 1);
  });
  assert.match(commands.find(([verb]) => verb === "EVAL")[1], /^#!lua flags=allow-key-locking/);
});

test("spin and redis-semaphore's mutex exclude each other", async (t) => {
  const client = new Redis(redis.server.url);
  t.after(() => client.quit());
  const locks = Locks.redis(client, { protocol: "spin", prefix: "mutex:" });
  const mutex = new Mutex(client, "moving", { acquireAttemptsLimit: 1 });
  await locks.request("moving", async () => assert.equal(await mutex.tryAcquire(), false));
  await mutex.acquire();
  assert.equal(await locks.acquire("moving", { ifAvailable: true }), null);
  await mutex.release();
});

test("an uncontended lock takes two requests", async () => {
  let requests = 0;
  const locks = Locks.redis({ ...server, fetch: (to, init) => (requests++, fetch(to, init)) });
  await locks.request("loads the script", () => {});
  requests = 0;
  await locks.request("uncontended", () => {});
  assert.equal(requests, 2);
});

test("a refused token is unavailable, never busy", async () => {
  const attempt = () => Locks.redis({ url, token }).acquire("a", { ifAvailable: true });
  await assertFails(attempt, "unavailable", /refused the token/);
});

test("a closed port is unavailable", async () => {
  const locks = Locks.redis({ url: `http://127.0.0.1:${await claimablePort(0)}`, token });
  await assertFails(() => locks.acquire("a"), "unavailable", /127\.0\.0\.1.*ECONNREFUSED/);
  await assertFails(() => locks.inspect("a"), "unavailable", /ECONNREFUSED/);
});

test("a server of another kind is unavailable, even if it repeats the token", async (t) => {
  const partner = await Partner.start();
  t.after(() => partner.stop());
  const replies = [
    [({ answer }) => answer("<html>"), /does not speak|is not a Fencepost Worker/],
    [({ answer }) => answer(Buffer.of(0xff, 0xfe)), /does not speak|is not a Fencepost Worker/],
    [({ answer, headers }) => answer(JSON.stringify(headers), 404), /answered 404/],
    [({ answer, headers }) => answer(headers.authorization, 502), /answered 502/],
    [({ answer }) => answer("", 301, { location: "/moved" }), /redirect/],
  ];
  for (const [onCall, cause] of replies) {
    partner.onCall = onCall;
    for (const kind of ["redis", "service"]) {
      const locks = Locks[kind]({ url: partner.url, token });
      await assertFails(() => locks.acquire("a"), "unavailable", cause);
      await locks.close();
    }
  }
});

test("a custom fetch may fail in any way", async () => {
  const fetches = [
    [(_, { headers }) => assert.fail(headers.authorization), /Bearer \[token\]/],
    [() => Promise.reject(null), /fetch failed/],
    [() => Promise.reject(Object.create(null)), /no answer from/],
    [async () => "text", /no answer from/],
    [async () => ({ status: 200n, headers: {}, text: () => 5 }), /no answer from/],
  ];
  for (const [fetch, cause] of fetches) {
    await assertFails(() => Locks.redis({ url, token, fetch }).acquire("a"), "unavailable", cause);
  }
});

test("a release that cannot reach the store fails release, but not request", async (t) => {
  const proxy = await TcpProxy.start(url);
  t.after(() => proxy.stop());
  const locks = Locks.redis({ ...server, url: proxy.url });
  const lock = await locks.acquire("explicit", { leaseMs: 600_000 });
  const result = await locks.request("scoped", { leaseMs: 600_000 }, () => {
    proxy.isRefusing = true;
    proxy.cut();
    return "protected";
  });
  assert.equal(result, "protected");
  await assertFails(() => lock.release(), "outcome_unknown", /no answer from/);
  proxy.isRefusing = false;
  await lock.release();
  assert.deepEqual((await locks.inspect("explicit")).holders, []);
});

test("a cache in front of fetch answers no call", async () => {
  // As Next.js does, even where it is told to overrule `cache`.
  const cache = new Map();
  let hits = 0;
  const caching = async (to, init) => {
    assert.equal(init.cache, "no-store");
    const key = JSON.stringify([to, init.headers, init.body]);
    if (cache.has(key)) hits++;
    else cache.set(key, await (await fetch(to, init)).text());
    return new Response(cache.get(key));
  };
  const locks = Locks.redis({ ...server, fetch: caching });
  const lock = await locks.acquire("cached");
  await lock.extend(60_000);
  await Locks.redis(server).request("cached", { steal: true }, () => {});
  await assertFails(() => lock.extend(60_000), "lost", /stolen/);
  assert.equal(hits, 0);
});

test("a suspension ends the lease, even after the clock was set back", async (t) => {
  const lock = await memory.acquire("suspended", { leaseMs: 60_000, renew: false });
  // A suspension moves the wall clock, and not the monotonic one.
  const [now, skew] = [Date.now, { ms: -3_600_000 }];
  t.mock.method(Date, "now", () => now() + skew.ms);
  assert.equal(lock.held, true);
  skew.ms += 61_000;
  assert.equal(lock.held, false);
});

test("a theft is a loss, even if the first release is turned away", async () => {
  let refusals = 0;
  const limited = async (to, init) =>
    init.body.includes('"release"') && refusals++ === 0
      ? new Response("slow down", { status: 429 })
      : fetch(to, init);
  const steal = () => Locks.redis(server).request("robbed", { steal: true }, () => {});
  const robbed = () => Locks.redis({ ...server, fetch: limited }).request("robbed", steal);
  await assertFails(robbed, "lost", /stolen/);
  assert.equal(refusals, 2);
});

test("a Redis that may evict is unavailable, unless the risk is accepted", async (t) => {
  const admin = new Redis(redis.server.url);
  await admin.config("SET", "maxmemory", "1gb", "maxmemory-policy", "volatile-lru");
  t.after(() => admin.config("SET", "maxmemory", "0").then(() => admin.quit()));
  await assertFails(() => Locks.redis(server).acquire("a"), "unavailable", /volatile-lru/);
  await Locks.redis({ ...server, allowEviction: true }).request("evictable", () => {});
});

test("work that blocks past its lease sees the loss at once", async () => {
  const request = memory.request("blocked", { leaseMs: 1000 }, (lock) => {
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1000);
    assert.deepEqual([lock.signal.aborted, lock.held], [true, false]);
  });
  await assert.rejects(request, (error) => error.code === "lost" && error.cause === undefined);
});
