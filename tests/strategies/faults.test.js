// One purchase is stopped at a chosen point, and something goes wrong while it stands there.
import assert from "node:assert/strict";
import { test } from "node:test";

import { Api, TcpProxy, until } from "../support/index.ts";
import {
  holdAtCommit,
  holdBeforeWriting,
  openSandbox,
  openSharedSandbox,
  PATIENT,
  safeStrategies,
  SERVERS,
  startRig,
} from "./rig.js";
import { assertNoCommitRefused, buy, ok, setStock, shelf, tally } from "./scenarios.js";

const { backends, databases, startWorker, startProxiedWorker } = await startRig();
const [{ worker, proxies }, rival] = await Promise.all([startProxiedWorker(), startWorker()]);
const strategies = (await safeStrategies(worker)).map(({ name }) => name);

const REDIS_LEASES = ["redis-spin", "redis-pubsub", "redis-fair", "redlock"];
const LEASES = ["sql-lease", ...REDIS_LEASES];
const ONE_SOLD = { left: 9, sold: 1 };
const TWO_SOLD = { left: 8, sold: 2 };

async function tenUnits(settings) {
  const api = await openSandbox(worker, { database: "postgres", ...settings });
  await setStock(api, "tea", 10);
  return api;
}

/** The same shelf, seen from the Worker behind the proxies and from another process. */
async function tenSharedUnits(settings, onRival) {
  const onWorker = { database: "postgres", ...settings };
  const apis = await openSharedSandbox([worker, rival], onWorker, onRival);
  await setStock(apis[0], "tea", 10);
  return apis;
}

/** Starts a purchase, and returns once `hold` has stopped it. */
async function stoppedPurchase(api, hold) {
  const reply = buy(api, "tea");
  await Promise.race([hold.reached, reply.then(({ body }) => assert.fail(JSON.stringify(body)))]);
  return { reply, resume: () => (hold.release(), reply) };
}

const wipeRedis = () =>
  Promise.all(backends.redis.map(({ url, token }) => ok(new Api(url, token).post("/flushall"))));

for (const database of SERVERS) {
  const proxy = proxies[database];

  for (const strategy of strategies) {
    test(`${strategy} sells once on ${database} when the commit's reply is lost`, async () => {
      const [api, onlooker] = await tenSharedUnits({ strategy, database });
      const { resume } = await stoppedPurchase(api, holdAtCommit(proxy, "replies"));
      await until("the commit", async () => (await shelf(onlooker, "tea")).sold === 1);
      proxy.cut();
      assert.equal((await ok(resume())).on_hand, 9);
      assert.deepEqual(await shelf(api, "tea"), ONE_SOLD);
    });
  }

  test(`if ${database} then stays away, the outcome is unknown until the key is sent again`, async (t) => {
    t.after(() => (proxy.isRefusing = false));
    const [api, onlooker] = await tenSharedUnits({ strategy: "batched", database });
    const { resume } = await stoppedPurchase(api, holdAtCommit(proxy, "replies"));
    await until("the commit", async () => (await shelf(onlooker, "tea")).sold === 1);
    proxy.isRefusing = true;
    proxy.cut();
    const { status, body } = await resume();
    assert.deepEqual([status, body.code], [503, "outcome_unknown"]);

    await ok(buy(onlooker, "tea", { "idempotency-key": body.idempotency_key }));
    assert.deepEqual(await shelf(onlooker, "tea"), ONE_SOLD);
  });

  for (const strategy of ["optimistic", "pessimistic", "named-lock", "sql-lease", "batched"]) {
    test(`${strategy} leaves no half of a write when ${database} kills its connection`, async () => {
      const api = await tenUnits({ strategy, database });
      const admin = databases[database];
      // The commit writes the stock last, so it stops here with its ledger row written.
      await admin.query("BEGIN");
      await admin.query("SELECT sku FROM stock FOR UPDATE");
      const reply = buy(api, "tea");
      const { id } = await until("the commit to reach the stock", async () =>
        (await admin.connections()).find(
          ({ waits, query }) => waits && query.includes("INSERT INTO stock"),
        ),
      );
      await admin.query(database === "mysql" ? `KILL ${id}` : `SELECT pg_terminate_backend(${id})`);
      await admin.query("ROLLBACK");

      const { status, body } = await reply;
      assert.ok(status === 200 || body.code === "unavailable", JSON.stringify(body));
      assert.deepEqual(await shelf(api, "tea"), status === 200 ? ONE_SOLD : { left: 10, sold: 0 });
      await ok(buy(api, "tea"));
      await admin.untilUnused();
    });
  }
}

test("a lane closes a connection that falls silent, which frees the rows that it locked", async (t) => {
  const api = await tenUnits({ strategy: "batched", database: "mysql", wait_ms: 500 });
  // MySQL is sent the COMMIT only after these replies, so its transaction stays open.
  const hold = proxies.mysql.hold("replies", (bytes) => bytes.includes("INSERT INTO movements"));
  t.after(hold.release);
  const { reply } = await stoppedPurchase(api, hold);
  assert.equal((await reply).body.code, "unavailable");
  await databases.mysql.untilUnused();
  assert.deepEqual(await shelf(api, "tea"), { left: 10, sold: 0 });
});

test("a caller whose reply is lost sends the key again, and buys once", async (t) => {
  const api = await tenUnits({ strategy: "batched", database: "d1" });
  const proxy = await TcpProxy.start(api.url);
  t.after(() => proxy.stop());
  const send = () => buy(new Api(proxy.url, api.token), "tea", { "idempotency-key": "order 1" });
  proxy.dropNextReply(() => true);
  await assert.rejects(send());
  assert.equal((await ok(send())).on_hand, 9);
  assert.deepEqual(await shelf(api, "tea"), ONE_SOLD);
});

for (const strategy of strategies) {
  test(`${strategy} commits and releases after its caller hangs up`, async () => {
    // The lease outlasts the wait, so the next buyer gets in only by a release.
    const api = await tenUnits({ strategy, wait_ms: 30_000 });
    const hold = holdBeforeWriting(proxies.postgres);
    const hangUp = await api.postAndHold("/v1/stock/tea/decrease", { quantity: 1 });
    await hold.reached;
    await hangUp();
    // Once this is answered, workerd has seen the reset.
    await ok(api.get("/v1/stock/tea"));
    hold.release();

    await until("the commit", async () => (await shelf(api, "tea")).sold === 1);
    assert.equal((await ok(buy(api, "tea"))).on_hand, 8);
  });
}

for (const strategy of LEASES) {
  test(`a ${strategy} holder that pauses past its lease loses no update`, async () => {
    const [api, other] = await tenSharedUnits({ strategy, lease_ms: 1000 }, PATIENT);
    const { resume } = await stoppedPurchase(api, holdBeforeWriting(proxies.postgres));
    process.kill(worker.pid, "SIGSTOP");
    const overtaking = await buy(other, "tea").finally(() => process.kill(worker.pid, "SIGCONT"));

    const late = await ok(resume());
    assert.deepEqual([overtaking.body.on_hand, late.on_hand, late.trace.attempts], [9, 8, 2]);
    assert.deepEqual(await shelf(api, "tea"), TWO_SOLD);
  });
}

for (const strategy of REDIS_LEASES) {
  test(`${strategy} loses no update when a failover gives it two holders`, async () => {
    const api = await tenUnits({ strategy });
    const { resume } = await stoppedPurchase(api, holdBeforeWriting(proxies.postgres));
    await wipeRedis();
    const overtaking = await ok(buy(api, "tea"));

    const late = await ok(resume());
    assert.deepEqual([overtaking.on_hand, late.on_hand, late.trace.attempts], [9, 8, 2]);
    assert.deepEqual(await shelf(api, "tea"), TWO_SOLD);
  });
}

test("after a failover, redis-pessimistic's second holder waits for the row", async () => {
  const api = await tenUnits({ strategy: "redis-pessimistic" });
  const { resume } = await stoppedPurchase(api, holdBeforeWriting(proxies.postgres));
  await wipeRedis();
  const second = buy(api, "tea");
  await databases.postgres.untilOneWaits();
  assertNoCommitRefused(await Promise.all([resume(), second]));
  assert.deepEqual(await shelf(api, "tea"), TWO_SOLD);
});

for (const strategy of strategies.filter((name) => name !== "optimistic")) {
  const servers = ["pessimistic", "named-lock"].includes(strategy) ? SERVERS : ["postgres"];
  for (const database of servers) {
    test(`a ${strategy} waiter on ${database} gives up at its deadline, and leaves the queue`, async () => {
      const api = await tenUnits({ strategy, database, wait_ms: 500 });
      const { resume } = await stoppedPurchase(api, holdBeforeWriting(proxies[database]));
      const { status, headers, body } = await buy(api, "tea");
      assert.deepEqual([status, body.code, headers.has("retry-after")], [503, "busy", true]);

      // A second attempt would mean that the waiter was answered only once the holder had timed out.
      assertNoCommitRefused([await resume()]);
      await until("the next buyer to get in", async () => (await buy(api, "tea")).status === 200);
      assert.deepEqual(await shelf(api, "tea"), TWO_SOLD);
    });
  }
}

test("with 50 subrequests", { concurrency: true }, async (t) => {
  await rival.restart({ SUBREQUEST_LIMIT: "50" });
  const contests = [];
  for (const strategy of LEASES) {
    // A waiter asks three times a lease, so a short one spends its requests soon.
    const [api, frugal] = await tenSharedUnits({ strategy }, { lease_ms: 450 });
    const { resume } = await stoppedPurchase(api, holdBeforeWriting(proxies.postgres));
    contests.push({ strategy, api, frugal, resume });
  }
  const run = ({ strategy, api, frugal, resume }) =>
    t.test(`a long ${strategy} wait ends in busy and leaves no lock`, async () => {
      const { body } = await buy(frugal, "tea");
      assert.equal(body.code, "busy");
      assert.match(body.detail, /SUBREQUEST_LIMIT/);
      await ok(resume());
      const next = await ok(buy(api, "tea"));
      const nodes = strategy === "redlock" ? 3 : 1;
      assert.deepEqual([next.on_hand, next.trace.store_calls], [8, 2 * nodes]);
    });
  await Promise.all(contests.map(run));
});

test("with Redis down, both instances answer 503 and write nothing", async () => {
  const shelves = [];
  for (const strategy of [...REDIS_LEASES, "redis-pessimistic", "redis-lua"]) {
    shelves.push([strategy, await tenSharedUnits({ strategy, wait_ms: 1000 })]);
  }
  await Promise.all(backends.redis.map(({ server }) => server.kill()));
  await Promise.all(
    shelves.map(async ([strategy, apis]) => {
      const replies = await Promise.all(apis.map((api) => buy(api, "tea")));
      assert.deepEqual(tally(replies), { unavailable: 2 }, strategy);
      assert.deepEqual(await shelf(apis[0], "tea"), { left: 10, sold: 0 });
    }),
  );

  await Promise.all(backends.redis.map(({ server }) => server.restart()));
  for (const [, [api]] of shelves) assert.equal((await ok(buy(api, "tea"))).on_hand, 9);
});
