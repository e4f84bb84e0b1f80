// Deployments that are set up partly, or wrongly.
import assert from "node:assert/strict";
import { after, test } from "node:test";

import { Api, isWorker, startHost, workerOnly } from "../support/index.ts";
import { expectInvalid, expectProblem, expectStatus, OWN_LOCKS } from "./helpers.js";

const ON_DURABLE_OBJECTS = ["durable-object", "early-unlock"];

const host = await startHost();
const { api } = host;
after(() => host.stop());

const write = () => api.put("/v1/stock/tea", { quantity: 1 });
const strategies = () => expectStatus(200, api.get("/v1/strategies"));

test("with no server, what cannot run says what it needs", async () => {
  const { items, ...offer } = await strategies();
  assert.deepEqual(offer.default, { strategy: "batched", database: "d1" });
  const byName = Object.fromEntries(items.map((item) => [item.name, item]));
  const missing = isWorker ? [] : ON_DURABLE_OBJECTS;
  const available = items.filter(({ databases }) => databases.length > 0).map(({ name }) => name);
  assert.deepEqual(
    available,
    [
      "optimistic",
      "sql-lease",
      "durable-object",
      "batched",
      "none",
      "mutex",
      "early-unlock",
    ].filter((name) => !missing.includes(name)),
  );
  assert.ok(items.every(({ databases, reason }) => databases.length > 0 === (reason === null)));
  assert.match(byName["redis-fair"].reason, /UPSTASH_REDIS_REST_URL/);
  assert.match(byName.redlock.reason, /REDLOCK_URLS/);
  assert.match(byName.pessimistic.reason, /PostgreSQL or MySQL/);
  for (const name of missing) assert.match(byName[name].reason, /Cloudflare/);
  const open = (settings) => api.post("/v1/sandboxes", settings);
  await expectInvalid(open({ strategy: "redis-spin" }), /UPSTASH_REDIS_REST_URL/);
  await expectInvalid(open({ strategy: "batched", database: "mysql" }), /MYSQL_URL/);
  await expectInvalid(
    open({ strategy: "mutex", instances: 2 }),
    isWorker ? /^instances: .*PEER/ : /^instances: /,
  );
  await expectInvalid(open({ strategy: "fast" }), /^strategy: .*redis-fair/);
});

test(
  "without API_TOKEN and SANDBOXES, everything is closed",
  workerOnly("a server does not start"),
  async () => {
    const sandbox = await api.sandbox({ strategy: "none" });
    await host.restart({ API_TOKEN: " ", SANDBOXES: undefined, STRATEGY: undefined });
    for (const token of ["dev", "undefined"]) {
      await expectProblem(
        401,
        "unauthorized",
        new Api(host.url, token).get("/v1/stock"),
        /API_TOKEN is not configured/,
      );
    }
    await expectProblem(401, "unauthorized", api.get("/v1/stock", { authorization: "Bearer " }));
    await expectProblem(401, "unauthorized", sandbox.get("/v1/stock"));
    await expectProblem(
      404,
      "not_found",
      api.post("/v1/sandboxes", { strategy: "none" }),
      /SANDBOXES/,
    );
    assert.equal((await strategies()).default.strategy, "batched");
  },
);

const mistakes = [
  [
    { STRATEGY: "fastest" },
    /STRATEGY must be one of optimistic, .*batched, redis-lua, not "fastest"/,
  ],
  [{ STRATEGY: "none" }, /unsafe.*one of optimistic, .*redis-lua$/],
  [{ STRATEGY: "redis-fair" }, /redis-fair cannot run.*UPSTASH_REDIS_REST_URL/],
  [
    { DATABASE: "mysql", MYSQL_URL: "mysql://u:hunter2/x@127.0.0.1/db" },
    /^(?!.*hunter2).*MYSQL_URL is wrong/,
  ],
  [{ CORS_ORIGINS: "shop.example" }, /CORS_ORIGINS must be .*https:.*not "shop.example"/],
  [{ SANDBOXES: "sure" }, /SANDBOXES must be on, off or unlimited/],
];
const sound = {
  API_TOKEN: "dev",
  STRATEGY: "batched",
  DATABASE: "d1",
  MYSQL_URL: undefined,
  SANDBOXES: "off",
  CORS_ORIGINS: undefined,
};
for (const [vars, detail] of mistakes) {
  test(`${JSON.stringify(vars)} is refused, with its cause`, async () => {
    // A server can refuse to start. A Worker has no start, so each request is refused.
    if (!isWorker) {
      return assert.rejects(host.restart({ ...sound, ...vars }), ({ message }) => {
        assert.match(message.replaceAll("\n", " "), detail);
        return true;
      });
    }
    await host.restart({ ...sound, ...vars });
    await expectProblem(503, "unavailable", write(), detail);
    await expectProblem(503, "unavailable", api.get("/health"), detail);
  });
}

test("settings as people type them work, and no refused write was kept", async () => {
  const STRATEGY = ` ${OWN_LOCKS.toUpperCase().replace("-", "_")}\n`;
  await host.restart({ ...sound, STRATEGY, DATABASE: "D1", WAIT_MS: 5000 });
  assert.deepEqual((await strategies()).default, { strategy: OWN_LOCKS, database: "d1" });
  assert.equal((await expectStatus(200, write())).version, 1);
});
