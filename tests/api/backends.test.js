// A host between its callers and its servers: Hyperdrive, budgets, disconnects and outages.
import assert from "node:assert/strict";
import { after, test } from "node:test";

import {
  Api,
  isWorker,
  startBackends,
  startHost,
  TcpProxy,
  until,
  workerOnly,
} from "../support/index.ts";
import { expectInvalid, expectProblem, expectStatus, logged } from "./helpers.js";

const backends = await startBackends({ redis: 1, postgres: true });
const [node] = backends.redis;
const pool = await TcpProxy.start(backends.postgres.url);
const host = await startHost({
  vars: {
    ...backends.vars,
    POSTGRES_URL: isWorker ? undefined : pool.url,
    STRATEGY: "redis-fair",
    SUBREQUEST_LIMIT: "50",
    SANDBOXES: "on",
  },
  hyperdrives: { HYPERDRIVE_POSTGRES: pool.url },
});
const { api } = host;
after(async () => {
  await host.stop();
  await pool.stop();
  await backends.stop();
});

const redis = async (...command) =>
  (await expectStatus(200, new Api(node.url, node.token).post("/", command))).result;
const buy = (client, sku) => client.post(`/v1/stock/${sku}/decrease`, { quantity: 1 });
const onHand = async (client, sku) =>
  (await expectStatus(200, client.get(`/v1/stock/${sku}`))).on_hand;

async function stocked(sku, settings) {
  const sandbox = await api.sandbox(settings);
  await expectStatus(200, sandbox.put(`/v1/stock/${sku}`, { quantity: 5 }));
  return sandbox;
}

const SPIN = { strategy: "redis-spin", database: "postgres", lease_ms: 120_000 };

/** Stalls the next write of `sku` at its load, and gives the Redis key of the lock that it holds. */
async function stall(sku, startWrite) {
  const { reached, release } = pool.hold("requests", (bytes) => bytes.includes(sku));
  const write = startWrite();
  await reached;
  const keys = await redis("KEYS", `*${sku}`);
  const key = keys.find((name) => !name.startsWith("fencepost:fence:"));
  assert.ok(key, `no lock among ${keys}`);
  return { key, write, release };
}

test(
  "a Hyperdrive binding serves row locks and batches, and refuses named locks",
  workerOnly("Hyperdrive is Cloudflare's"),
  async () => {
    for (const strategy of ["pessimistic", "batched"]) {
      const sandbox = await stocked("tea", { strategy, database: "postgres" });
      assert.equal((await expectStatus(200, buy(sandbox, "tea"))).on_hand, 4);
    }
    await expectInvalid(
      api.post("/v1/sandboxes", { strategy: "named-lock", database: "postgres" }),
      /pool/,
    );
  },
);

test("a write whose caller hangs up still commits and releases", async () => {
  const sandbox = await stocked("abandoned", { ...SPIN, work_ms: 200 });
  const direct = new Api(host.directUrl, sandbox.token);
  const { key, write, release } = await stall("abandoned", () =>
    direct.postAndHold("/v1/stock/abandoned/decrease", { quantity: 1 }),
  );
  const hangUp = await write;
  hangUp();
  release();
  await until("the release", async () => (await redis("EXISTS", key)) === 0);
  assert.equal(await onHand(sandbox, "abandoned"), 4);
});

test(
  "a long wait ends busy within the free plan's 50 subrequests",
  workerOnly("a server has no such limit"),
  async () => {
    const sandbox = await stocked("contended", { ...SPIN, wait_ms: 5000 });
    const { key, write, release } = await stall("contended", () => buy(sandbox, "contended"));
    release();
    await expectStatus(200, write);
    await redis("SET", key, "another holder");
    const { trace } = await expectProblem(503, "busy", buy(sandbox, "contended"));
    assert.ok(trace.store_calls <= 32, `${trace.store_calls} calls`);
    assert.equal(await redis("GET", key), "another holder");
    assert.equal(await onHand(sandbox, "contended"), 4);
  },
);

test("with Redis stopped, its strategies answer 503 and write nothing", async () => {
  const strategies = ["redis-spin", "redis-pubsub", "redis-fair", "redis-pessimistic", "redis-lua"];
  const clients = await Promise.all(
    strategies.map((strategy) => stocked("cut", { strategy, database: "postgres", wait_ms: 1000 })),
  );
  await expectStatus(200, api.put("/v1/stock/cut", { quantity: 5 }));
  await node.server.stop();
  await Promise.all(
    clients.map(async (client) => {
      const { detail } = await expectProblem(503, "unavailable", buy(client, "cut"));
      assert.doesNotMatch(detail, /127\.0\.0\.1/, "a sandbox is not told where Redis is");
      assert.equal(await onHand(client, "cut"), 5);
    }),
  );
  await expectProblem(503, "unavailable", buy(api, "cut"), /127\.0\.0\.1/);
});

test("/health then fails without naming a host, and the log has the cause", async () => {
  const { detail } = await expectProblem(
    503,
    "unavailable",
    api.get("/health"),
    /^failing: redis\./,
  );
  assert.doesNotMatch(detail, /127\.0\.0\.1/);
  await until("the log line", () =>
    logged(host, "health").some(({ backend }) => backend === "redis"),
  );
});

test("when Redis is back, writes work again", async () => {
  await node.server.restart();
  await until("/health to pass", async () => (await api.get("/health")).status === 200);
  assert.equal((await expectStatus(200, buy(api, "cut"))).on_hand, 4);
});

test("a back end that the deployment's own data can do without only degrades /health", async () => {
  await backends.postgres.stop();
  const health = await expectStatus(200, api.get("/health"));
  assert.deepEqual(health, {
    status: "degraded",
    checks: { d1: "ok", postgres: "failing", redis: "ok" },
  });
});
