// What is particular to `batched` and `redis-lua`.
import assert from "node:assert/strict";
import { test } from "node:test";

import { Api, times, until } from "../support/index.ts";
import { holdBeforeWriting, openSandbox, startRig } from "./rig.js";
import { buy, buyers, ok, setStock, shelf, tally } from "./scenarios.js";

const { backends, databases, startProxiedWorker } = await startRig({ redis: 1 });
const { worker, proxies } = await startProxiedWorker();
const redis = new Api(backends.redis[0].url, backends.redis[0].token);

const decrease = (api, quantity, headers) =>
  api.post("/v1/stock/tea/decrease", { quantity }, headers);

/** Buyers who each buy again as soon as they are answered, until `stop` gives their replies. */
function flashSale(api, sku, crowd) {
  const replies = [];
  let isOver = false;
  const loops = times(crowd, async () => {
    while (!isOver) replies.push(await buy(api, sku));
  });
  return { replies, stop: () => ((isOver = true), loops.then(() => replies)) };
}

/** Sends a purchase that is refused, until Redis refuses one without asking the database. */
function untilRedisTurnsAway(api, quantity) {
  return until("Redis to turn a buyer away", async () => {
    const { body } = await decrease(api, quantity);
    assert.equal(body.code, "insufficient_stock");
    return body.trace.database_calls === 0;
  });
}

for (const strategy of ["batched", "redis-lua"]) {
  for (const database of ["d1", "postgres"]) {
    test(`${strategy} on ${database} finishes holds of several lines during a flash sale on one`, async () => {
      const api = await openSandbox(worker, { strategy, database });
      const skus = ["apron", "kettle", "zester"];
      await Promise.all(skus.map((sku) => setStock(api, sku, 1_000_000)));
      const sale = flashSale(api, "kettle", 20);
      await until("the sale to start", () => sale.replies.length > 20);

      // The hot SKU sorts last, first and in the middle.
      const baskets = [skus.slice(0, 2), skus.slice(1), skus];
      const confirmed = Promise.all(
        baskets.map(async (basket) => {
          const lines = basket.map((sku) => ({ sku, quantity: 1 }));
          const { id } = await ok(api.post("/v1/holds", { lines }));
          await ok(api.post(`/v1/holds/${id}/confirm`));
        }),
      );
      await confirmed.finally(sale.stop);

      const sold = sale.replies.length + baskets.length;
      assert.deepEqual(tally(sale.replies), { 200: sale.replies.length });
      assert.deepEqual(await shelf(api, "kettle"), { left: 1_000_000 - sold, sold });
      assert.deepEqual(await shelf(api, "zester"), { left: 1_000_000 - 2, sold: 2 });
    });
  }
}

test("one batch merges repeats, and outlives a refusal and a row that the database rejects", async (t) => {
  const { postgres } = databases;
  await postgres.query("ALTER TABLE movements ADD CONSTRAINT no_sevens CHECK (delta <> -7)");
  t.after(() => postgres.query("ALTER TABLE movements DROP CONSTRAINT no_sevens"));
  const key = { "idempotency-key": "order 1" };

  // On a slow machine they may arrive too far apart to share a batch.
  const together = (others) =>
    until("the commands to share a batch", async () => {
      const api = await openSandbox(worker, { strategy: "batched", database: "postgres" });
      await setStock(api, "tea", 100);
      const hold = holdBeforeWriting(proxies.postgres);
      const first = buy(api, "tea");
      await hold.reached;
      const sent = Promise.all([
        decrease(api, 2, key),
        decrease(api, 2, key),
        decrease(api, 1000),
        ...others(api),
      ]);
      await shelf(api, "tea");
      hold.release();

      const replies = await sent;
      await ok(first);
      assert.deepEqual(
        replies.slice(0, 3).map(({ status }) => status),
        [200, 200, 409],
      );
      assert.deepEqual(await shelf(api, "tea"), { left: 97, sold: 3 });
      const { batch_size, attempts } = replies[0].body.trace;
      return ((batch_size === 3 && replies.length === 3) || attempts > 1) && replies;
    });
  await together(() => []);
  const replies = await together((api) => [decrease(api, 7)]);
  assert.match(replies[3].body.detail, /no_sevens/);
});

test("redis-lua sells exactly its stock while Redis is wiped again and again", async () => {
  const api = await openSandbox(worker, { strategy: "redis-lua" });
  await setStock(api, "tea", 100);
  const replies = [];
  for (let wave = 0; wave < 6; wave += 1) {
    const sent = buyers([api], "tea", 25);
    await ok(redis.post("/pipeline", [["FLUSHALL"], ["SCRIPT", "FLUSH"]]));
    replies.push(...(await sent));
  }
  assert.deepEqual(tally(replies), { 200: 100, insufficient_stock: 50 });
  assert.deepEqual(await shelf(api, "tea"), { left: 0, sold: 100 });
  await untilRedisTurnsAway(api, 1);
});

test("redis-lua sells again straight after any restock", async () => {
  const api = await openSandbox(worker, { strategy: "redis-lua" });
  await setStock(api, "tea", 1);
  const { id } = await ok(api.post("/v1/holds", { lines: [{ sku: "tea", quantity: 1 }] }));
  for (const restock of [
    () => api.post(`/v1/holds/${id}/cancel`),
    () => api.post("/v1/stock/tea/increase", { quantity: 1 }),
    () => api.put("/v1/stock/tea", { quantity: 1 }),
    () => api.post("/v1/imports/stock", { items: [{ sku: "tea", quantity: 1 }] }),
  ]) {
    await untilRedisTurnsAway(api, 1);
    await ok(restock());
    await ok(buy(api, "tea"));
  }
});

test("redis-lua sells a unit whose hold has expired, which nothing announces", async () => {
  const api = await openSandbox(worker, { strategy: "redis-lua" });
  await setStock(api, "tea", 1);
  await ok(api.post("/v1/holds", { lines: [{ sku: "tea", quantity: 1 }], ttl_seconds: 1 }));
  await until("the unit to be sold", async () => (await buy(api, "tea")).status === 200);
  assert.deepEqual(await shelf(api, "tea"), { left: 0, sold: 1 });
});

test("redis-lua gives back the unit of a commit that failed", async () => {
  const { postgres } = databases;
  const api = await openSandbox(worker, { strategy: "redis-lua", database: "postgres" });
  await setStock(api, "tea", 1);
  await postgres.query("ALTER TABLE movements ADD CONSTRAINT no_sales CHECK (delta > 0) NOT VALID");
  await untilRedisTurnsAway(api, 2);
  assert.ok((await buy(api, "tea")).status >= 500);
  await postgres.query("ALTER TABLE movements DROP CONSTRAINT no_sales");
  await ok(buy(api, "tea"));
  assert.deepEqual(await shelf(api, "tea"), { left: 0, sold: 1 });
});

test("redis-lua never tells a buyer who has bought that it is sold out", async () => {
  const api = await openSandbox(worker, { strategy: "redis-lua" });
  await setStock(api, "tea", 1);
  const key = { "idempotency-key": "order 1" };
  await ok(buy(api, "tea", key));
  await untilRedisTurnsAway(api, 1);
  await ok(buy(api, "tea", key));
});
