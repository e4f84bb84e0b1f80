// Locks through ioredis, node-redis and @upstash/redis.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { after, describe, test } from "node:test";

import { Redis as Upstash } from "@upstash/redis";
import { Cluster, Redis } from "ioredis";
import * as nodeRedis from "redis";

import { startRedis, TcpProxy, until } from "../../support/index.ts";
import { isFree } from "../project/suites/support.js";
import { ofPushes, ofTheNetwork, patient, untilReachable, untilWaiting } from "./faults.js";
import { assertMistakes, networkFaults, open, serverFaults, storeSuite } from "./suites.js";

const ignore = () => {};
const { BLOB_STRING, NUMBER, SIMPLE_STRING } = nodeRedis.RESP_TYPES;

/** It is given while it is still connecting, as `new Redis(url)` leaves it. */
function connectIoredis(t, url, options) {
  const client = new Redis(url, options).on("error", ignore);
  t.after(() => client.disconnect());
  return client;
}

function connectNodeRedis(t, url, options) {
  const client = nodeRedis.createClient({ url, ...options }).on("error", ignore);
  t.after(() => client.destroy());
  return client.connect();
}

const node = await startRedis();
after(() => node.stop());
const tcp = node.server.url;

export function redisTests(Locks, project) {
  const library = (connect, options) => ({
    connect: (t, url) => connect(t, url, options),
    locks: Locks.redis,
    urlOf: (node) => (connect === connectUpstash ? node.url : node.server.url),
  });
  const connectUpstash = (_, url, options) => new Upstash({ url, token: node.token, ...options });
  const libraries = {
    ioredis: library(connectIoredis),
    "node-redis": library(connectNodeRedis),
    "@upstash/redis": library(connectUpstash),
  };
  const unusual = {
    "ioredis with RESP2, a prefix, numbers as text and pipelining": library(connectIoredis, {
      protocol: 2,
      keyPrefix: "app[1]:",
      stringNumbers: true,
      enableAutoPipelining: true,
      lazyConnect: true,
      db: 3,
    }),
    "node-redis with RESP2, a prefix, buffers and commands first": library(connectNodeRedis, {
      RESP: 2,
      keyPrefix: "app[2]:",
      disableOfflineQueue: true,
      commandOptions: {
        asap: true,
        typeMapping: { [BLOB_STRING]: Buffer, [SIMPLE_STRING]: Buffer, [NUMBER]: String },
      },
    }),
  };

  for (const [name, library] of Object.entries(libraries)) {
    describe(name, { concurrency: true }, () => {
      storeSuite(library, library.urlOf(node));
      networkFaults(library, library.urlOf(node), { ...ofTheNetwork, ...ofPushes });
    });
  }
  serverFaults("faults of Redis itself", libraries, async () => {
    const own = await startRedis();
    return {
      ...own,
      pause: () => own.server.pause(),
      resume: () => own.server.resume(),
      wipe: () => new Upstash(own).flushall(),
      restart: () => own.server.restart(),
    };
  });
  for (const [name, library] of Object.entries(unusual)) {
    describe(name, () => storeSuite(library, tcp));
  }
  describe("pubsub through ioredis", () =>
    storeSuite(libraries.ioredis, tcp, { protocol: "pubsub" }));
  describe("Redlock through all three", () => {
    // Databases of one server do not fail apart, but they do vote apart.
    const connect = async (t) => [
      connectIoredis(t, `${tcp}/1`),
      await connectNodeRedis(t, `${tcp}/2`),
      connectUpstash(t, node.url),
    ];
    storeSuite({ connect, locks: Locks.redlock }, undefined, { kind: "redlock" });
  });

  test("each Redis client excludes every other, and hands over to it", async (t) => {
    const keyPrefix = "shop:";
    const clients = [
      [connectIoredis(t, tcp, { keyPrefix }), "eu:"],
      [await connectNodeRedis(t, tcp, { keyPrefix }), "eu:"],
      [connectUpstash(t, node.url, { responseEncoding: "base64" }), "shop:eu:"],
      [{ url: node.url, token: node.token }, "shop:eu:"],
    ];
    for (const protocol of ["fair", "spin", "pubsub"]) {
      const all = clients.map(([client, prefix]) => Locks.redis(client, { prefix, protocol }));
      // A name that reads as JSON, which @upstash/redis would parse.
      const name = `["${protocol}"]`;
      let lock = await all.at(-1).acquire(name, patient);
      for (const next of all) {
        for (const locks of all) assert.equal(await isFree(locks, name), false);
        if (protocol === "fair") assert.deepEqual(await next.list({ prefix: "[" }), [name]);
        [lock] = await Promise.all([next.acquire(name, patient), lock.release()]);
      }
      await lock.release();
    }
  });

  test("a prefix cannot add words or commands to a request", async (t) => {
    for (const prefix of ["a\0b", "a\x01FLUSHALL\x01"]) {
      const locks = Locks.redis(connectIoredis(t, tcp), { prefix });
      await assert.rejects(locks.acquire("x", patient), { code: "invalid", message: /prefix/ });
    }
  });

  for (const name of ["ioredis", "node-redis"]) {
    const { connect } = libraries[name];

    test(`${name}: waiters share one subscriber, which is replaced if cut and then closed`, async (t) => {
      const proxy = await TcpProxy.start(tcp);
      const [client, admin] = [await connect(t, proxy.url), connectIoredis(t, tcp)];
      t.after(() => proxy.stop());
      const names = [randomUUID(), randomUUID()];
      const options = { protocol: "pubsub" };
      const channels = names.map((name) => `redisson_lock__channel:{${name}}`);
      const isSubscribed = async () =>
        !(await admin.pubsub("NUMSUB", ...channels)).includes(0) && proxy.connectionsOpen === 2;
      // A key that never expires keeps them waiting.
      await Promise.all(names.map((name) => admin.hset(name, "another program", 1)));
      const waiters = names.map((name) => Locks.redis(client, options).request(name, ignore));
      await until("one subscriber", isSubscribed);
      assert.equal(proxy.connectionsAccepted, 2);
      proxy.cut();
      await until("another", async () => proxy.connectionsAccepted >= 4 && (await isSubscribed()));
      await admin.del(names);
      await Promise.all(waiters);
      await until("it is closed", () => proxy.connectionsOpen === 1);
      await Locks.redis(client).close();
      assert.equal(await client.ping(), "PONG");
    });

    test(`${name}: a grant is pushed`, async (t) => {
      const proxy = await TcpProxy.start(tcp);
      const [locks, other] = [
        await open(t, libraries[name], proxy.url),
        await open(t, libraries[name], tcp),
      ];
      t.after(() => proxy.stop());
      // A push is heard only between two polls, so a round in which they cross is void.
      await until("a grant without a poll", async () => {
        const lockName = randomUUID();
        const holder = await other.acquire(lockName, patient);
        let polls = 0;
        proxy.onRequest = (bytes) => (polls += bytes.includes("acquire"));
        const waiter = locks.acquire(lockName, { leaseMs: 5000 });
        await until("some polls", () => polls > 2);
        const before = polls;
        await holder.release();
        await (await waiter).release();
        return polls === before;
      });
    });

    test(`${name}: nothing is sent later for a request that failed offline`, async (t) => {
      const proxy = await TcpProxy.start(tcp);
      const client = await connect(t, proxy.url);
      t.after(() => proxy.stop());
      const locks = Locks.redis(client);
      await untilReachable(locks);
      proxy.isRefusing = true;
      await new Promise((noticed) => (client.once("reconnecting", noticed), proxy.cut()));
      let sent = "";
      proxy.onRequest = (bytes) => (sent += bytes);
      const refusal = { code: "unavailable", message: /not connected to 127.0.0.1:\d+\/0/ };
      await assert.rejects(locks.acquire("offline"), refusal);
      proxy.isRefusing = false;
      await untilReachable(locks);
      assert.ok(sent.includes("inspect") && !sent.includes("offline"));
    });

    test(`${name}: a user who may not subscribe polls`, async (t) => {
      const [admin, user, lockName] = [connectIoredis(t, tcp), randomUUID(), randomUUID()];
      await admin.acl("SETUSER", user, "on", ">secret", "~*", "+@all", "-@pubsub", "-ping");
      const locks = Locks.redis(await connect(t, tcp.replace("//", `//${user}:secret@`)));
      const holder = await Locks.redis(admin).acquire(lockName, patient);
      const waiter = locks.acquire(lockName, patient);
      await untilWaiting(locks, lockName);
      await until("the refusal", async () => JSON.stringify(await admin.acl("LOG")).includes(user));
      await holder.release();
      await (await waiter).release();
    });
  }

  test("a subscriber does not keep Node alive", async () => {
    const options = { env: { REDIS_URL: tcp }, timeout: 100_000 };
    assert.equal(await project.run(process.execPath, ["node/clients.js"], options), "done\n");
  });

  test("a wrong Redis client, or one that cannot connect, fails with the cause", async (t) => {
    const password = "s3cret-passw0rd";
    const url = tcp.replace("//", `//nobody:${password}@`);
    const lazy = new Redis(url, { lazyConnect: true });
    const unopened = nodeRedis.createClient({ url });
    const rejected = nodeRedis.createClient({ url }).on("error", ignore);
    rejected.connect().catch(ignore);
    t.after(() => rejected.destroy());
    const ended = connectIoredis(t, tcp, { lazyConnect: true });
    ended.disconnect();
    const admin = connectIoredis(t, tcp);
    await admin.rpush("a list", "of the user's");
    const cluster = [{ host: "127.0.0.1", port: node.server.port }];
    const mistakes = [
      [() => Locks.redis(url), "invalid", /give a client/],
      [() => Locks.redis(Promise.resolve(lazy)), "invalid", /await it/],
      [() => Locks.redis(lazy, { token: password }), "invalid", /no option "token"/],
      [() => Locks.redlock([lazy, lazy, ended]), "invalid", /127.0.0.1:\d+\/0 is given twice/],
      [() => Locks.redlock([lazy, unopened, { url: node.url, token: "a" }]), "invalid", /twice/],
      [() => Locks.redis(new Cluster(cluster, { lazyConnect: true })), "unsupported", /Cluster/],
      [
        () => Locks.redis(nodeRedis.createCluster({ rootNodes: [{ url }] })),
        "unsupported",
        /Cluster/,
      ],
      [() => Locks.redis(nodeRedis.createClientPool({ url })), "unsupported", /a pool/],
      [() => Locks.redis(lazy.pipeline()), "unsupported", /a pipeline/],
      [() => Locks.redis(new Upstash({ request: ignore })), "unsupported", /with a url/],
      [() => Locks.redis(unopened).acquire("a"), "unavailable", /client is closed/],
      [() => Locks.redis(ended).acquire("a"), "unavailable", /Connection is closed/],
      [() => Locks.redis(rejected).acquire("a"), "unavailable", /WRONGPASS/],
      [() => Locks.redis(connectIoredis(t, url)).acquire("a"), "unavailable", /WRONGPASS/],
      [() => Locks.redis(admin, { protocol: "spin" }).acquire("a list"), "invalid", /other data/],
    ];
    await assertMistakes(mistakes, password);
    assert.equal(unopened.isOpen, false);
  });

  test("fromEnv reads Vercel's variables, and never half of each pair", async () => {
    const vercel = { KV_REST_API_URL: node.url, KV_REST_API_TOKEN: node.token };
    const locks = Locks.fromEnv({ ...vercel, UPSTASH_REDIS_REST_TOKEN: "another's" });
    assert.equal(await isFree(locks, randomUUID()), true);
    const mixed = () => Locks.fromEnv({ ...vercel, UPSTASH_REDIS_REST_URL: node.url });
    assert.throws(mixed, { code: "invalid", message: /UPSTASH_REDIS_REST_TOKEN is not set/ });
  });
}
