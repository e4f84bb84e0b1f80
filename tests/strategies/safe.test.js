// Every safe strategy, on every database that it supports, with nothing going wrong.
import assert from "node:assert/strict";
import { test } from "node:test";

import { Api, until } from "../support/index.ts";
import { openSandbox, safeStrategies, SERVERS, sharesItsLock, startRig } from "./rig.js";
import {
  assertNoCommitRefused,
  baskets,
  buy,
  chair,
  comesOutRight,
  lastUnit,
  orders,
  repeats,
  stock,
} from "./scenarios.js";

const { backends, databases, startWorker, startTwoWorkers } = await startRig();
const [worker, workers] = await Promise.all([startWorker(), startTwoWorkers()]);
const strategies = await safeStrategies(worker);

/** A crowd of 150 takes up to a minute, so most pairs meet it only in `scripts/prove strategies`. */
const isEveryCrowdFull = Boolean(process.env.FULL_CROWDS);
/** The default, and a crowd that would halt MySQL if it waited there for one growing row. */
const ALWAYS_CROWDED = ["batched on d1", "sql-lease on mysql"];
const smallSale = (apis) => stock(apis, { units: 20, demand: 30 });

async function assertNothingLeftBehind([api], database) {
  // The lease is as long as the wait, so a lock that was left would keep this buyer out.
  assert.equal((await buy(api, "tea")).body.code, "insufficient_stock");
  await databases[database]?.untilUnused();
}

test("all twelve can run here, and only those that lock in the database cannot use D1", () => {
  assert.equal(strategies.length, 12);
  for (const { name, databases } of strategies) {
    const needsServer = ["pessimistic", "named-lock", "redis-pessimistic"].includes(name);
    assert.deepEqual(databases, needsServer ? SERVERS : ["d1", ...SERVERS], name);
  }
});

for (const { name: strategy, databases } of strategies) {
  for (const database of databases) {
    test(`${strategy} on ${database}`, async () => {
      const apis = [await openSandbox(worker, { strategy, database })];
      const isCrowded = isEveryCrowdFull || ALWAYS_CROWDED.includes(`${strategy} on ${database}`);
      const sale = isCrowded ? stock : smallSale;
      for (const scenario of [sale, lastUnit, chair, orders, repeats, baskets]) {
        const replies = await comesOutRight(scenario(apis));
        const isExcluded =
          scenario === baskets ? sharesItsLock(strategy) : strategy !== "optimistic";
        if (isExcluded) assertNoCommitRefused(replies);
      }
      await assertNothingLeftBehind(apis, database);
    });

    // The two have Durable Objects of their own, so there only the version check keeps them right.
    test(`${strategy} on ${database}, split across two processes`, async () => {
      const { token } = await openSandbox(workers[0], { strategy, database });
      const apis = workers.map(({ directUrl }) => new Api(directUrl, token));
      const replies = [
        ...(await comesOutRight(stock(apis, { units: 10, demand: 15 }))),
        ...(await comesOutRight(chair(apis))),
        ...(await comesOutRight(orders(apis, { count: 10 }))),
      ];
      if (sharesItsLock(strategy)) assertNoCommitRefused(replies);
      await assertNothingLeftBehind(apis, database);
    });
  }
}

for (const [database, before, after] of [
  ["postgres", "redis-fair", "batched"],
  ["mysql", "pessimistic", "durable-object"],
]) {
  test(`${before} and ${after} share the deployment's data on ${database}`, async () => {
    const deploy = (STRATEGY, index) =>
      workers[index].restart({ STRATEGY, DATABASE: database, WAIT_MS: "25000" });
    await Promise.all([before, after].map(deploy));
    const apis = workers.map(({ api }) => api);
    await comesOutRight(stock(apis, { units: 30, demand: 40 }));
    await comesOutRight(chair(apis));
    await comesOutRight(orders(apis));
  });
}

test("redlock carries on when one of its three nodes is killed midway", async () => {
  const api = await openSandbox(worker, { strategy: "redlock", database: "d1" });
  const sale = stock([api], { units: 40, demand: 60 });
  await until("the sale to start", async () => (await api.get("/v1/stock/tea")).body.on_hand < 40);
  await backends.redis[2].server.kill();
  assertNoCommitRefused(await comesOutRight(sale));
  for (const scenario of [chair, orders])
    assertNoCommitRefused(await comesOutRight(scenario([api])));
});
