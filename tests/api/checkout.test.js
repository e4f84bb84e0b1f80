// A shop's traffic, under every safe strategy on every database that it supports.
import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { isWorker, startBackends, startHost, times, until } from "../support/index.ts";
import { expectProblem, expectStatus, INSTANCES, sum } from "./helpers.js";

const SKUS = ["cup", "tea", "pot"];
const UNITS = 6;

const backends = await startBackends({ redis: 3, postgres: true, mysql: true });
const host = await startHost({ vars: backends.vars, peer: true });
after(async () => {
  await host.stop();
  await backends.stop();
});

const { items } = await expectStatus(200, host.api.get("/v1/strategies"));
const safe = items.filter((strategy) => strategy.safe);

test("with every back end there, every safe strategy that the host can run is offered", async () => {
  const missing = safe.filter(({ databases }) => databases.length < 2).map(({ name }) => name);
  assert.deepEqual([safe.length, missing], [12, isWorker ? [] : ["durable-object"]]);
  const health = await expectStatus(200, host.api.get("/health"));
  assert.equal(health.status, "ok");
  assert.deepEqual(Object.keys(health.checks), [
    "d1",
    "mysql",
    "postgres",
    "redis",
    "redlock-1",
    "redlock-2",
    "redlock-3",
  ]);
});

for (const { name: strategy, databases } of safe) {
  describe(strategy, { concurrency: true }, () => {
    for (const database of databases) {
      const open = () =>
        host.api.sandbox({
          strategy,
          database,
          instances: INSTANCES,
          work_ms: 2,
          wait_ms: 120_000,
        });
      test(`a contended checkout keeps the books on ${database}`, async () =>
        checkout(await open()));
      test(`overlapping repeats of a key have one effect on ${database}`, async () =>
        repeats(await open()));
    }
  });
}

async function checkout(api) {
  await expectStatus(
    200,
    api.post("/v1/imports/stock", { items: SKUS.map((sku) => ({ sku, quantity: UNITS })) }),
  );
  const outcomes = await times(UNITS + 2, (shopper) => shop(api, shopper));
  const sold = outcomes.filter((hold) => hold?.status === "confirmed");
  assert.ok(outcomes.filter(Boolean).length >= UNITS);
  assert.ok(sold.length <= UNITS);
  for (const sku of SKUS) {
    const stock = await expectStatus(200, api.get(`/v1/stock/${sku}`));
    assert.deepEqual([stock.on_hand, stock.held], [UNITS - sold.length, 0]);
    const movements = await api.listAll(`/v1/stock/${sku}/movements`, 4);
    assert.equal(sum(movements.map(({ delta }) => delta)), stock.on_hand);
    const confirmed = movements.filter(({ reason }) => reason === "confirm");
    assert.deepEqual(confirmed.map(({ hold }) => hold).sort(), sold.map(({ id }) => id).sort());
  }
}

/** Holds one of each SKU, and gives the hold as it ends, or nothing if there was too little. */
async function shop(api, shopper) {
  const skus = shopper % 2 === 0 ? SKUS : SKUS.toReversed();
  const payment = ["prompt", "at expiry", "at expiry", "late", "changes mind"][shopper % 5];
  const ttl_seconds = payment === "at expiry" || payment === "late" ? 1 : 600;
  const held = await api.post("/v1/holds", {
    lines: skus.map((sku) => ({ sku, quantity: 1 })),
    ttl_seconds,
  });
  if (held.status !== 201) return void (await expectProblem(409, "insufficient_stock", held));
  const path = `/v1/holds/${held.body.id}`;
  const read = () => expectStatus(200, api.get(path));

  const stock = await expectStatus(200, api.get(`/v1/stock/${skus[0]}`));
  assert.ok(0 <= stock.held && stock.held <= stock.on_hand, JSON.stringify(stock));

  const leftMs = Math.max(0, Date.parse(held.body.expires_at) - Date.now());
  if (payment === "at expiry") await sleep(Math.max(0, leftMs - 20 * shopper));
  if (payment === "late") {
    await sleep(leftMs);
    await until("the hold to expire", async () => (await read()).status === "expired");
  }
  const second = payment === "changes mind" ? "cancel" : "confirm";
  const webhooks = await Promise.all([api.post(`${path}/confirm`), api.post(`${path}/${second}`)]);

  const hold = await read();
  const expected = {
    prompt: /confirmed/,
    late: /expired/,
    "at expiry": /confirmed|expired/,
    "changes mind": /confirmed|cancelled/,
  };
  assert.match(hold.status, expected[payment]);
  for (const [index, wanted] of [
    "confirmed",
    second === "cancel" ? "cancelled" : "confirmed",
  ].entries()) {
    if (hold.status === wanted) await expectStatus(200, webhooks[index]);
    else
      assert.equal(
        (await expectProblem(409, "not_held", webhooks[index])).current_status,
        hold.status,
      );
  }
  return hold;
}

async function repeats(api) {
  await expectStatus(200, api.put("/v1/stock/tea", { quantity: 10 }));
  const hold = (quantity) =>
    api.post("/v1/holds", { lines: [{ sku: "tea", quantity }] }, { "idempotency-key": "order-1" });
  const replies = await times(6, () => hold(1));
  const instances = new Set();
  const answers = new Set();
  for (const reply of replies) {
    const { trace, ...answer } = await expectStatus(201, reply);
    instances.add(trace.instance);
    answers.add(JSON.stringify(answer));
  }
  assert.deepEqual([answers.size, instances.size], [1, INSTANCES]);
  await expectProblem(422, "idempotency_key_reused", hold(2));
  assert.equal((await expectStatus(200, api.get("/v1/stock/tea"))).held, 1);
}
