// Carts, accounts, transactions and the feed, once through each host. tests/native has their rules.
import assert from "node:assert/strict";
import { after, test } from "node:test";

import { Api, startHost } from "../support/index.ts";
import { booking, expectInvalid, expectProblem, expectStatus } from "./helpers.js";
import { INSTANCES, volley } from "./helpers.js";

const host = await startHost({ vars: { STOREFRONT_TOKEN: "page" }, peer: true });
const { api } = host;
after(() => host.stop());

const ok = (pending) => expectStatus(200, pending);
const transact = (steps, headers) => api.post("/v1/transactions", { steps }, headers);
const list = (length, item) => Array.from({ length }, (_, index) => item(index));
const stocked = (sku, quantity) => ({ op: "setStock", sku, quantity });

test("a cart is edited, found and sold, and then its SKU can go", async () => {
  await ok(api.put("/v1/stock/tea", { quantity: 3 }));
  const lines = (quantity) => [{ sku: "tea", quantity }];
  const { id } = await expectStatus(
    201,
    api.post("/v1/holds", { lines: lines(1), reference: "7" }),
  );
  const edit = (body) => api.request("PATCH", `/v1/holds/${id}`, body);
  const edited = await ok(edit({ lines: lines(3), ttl_seconds: 900, if_version: 1 }));
  assert.deepEqual([edited.lines, edited.version], [lines(3), 2]);
  await expectProblem(409, "version_mismatch", edit({ lines: lines(1), if_version: 1 }));
  const { shortages } = await expectProblem(409, "insufficient_stock", edit({ lines: lines(4) }));
  assert.deepEqual(shortages, [{ sku: "tea", requested: 4, available: 3 }]);
  assert.deepEqual((await ok(api.get("/v1/holds?sku=tea&reference=7&status=held"))).items, [
    edited,
  ]);

  await expectProblem(409, "in_use", api.request("DELETE", "/v1/stock/tea"));
  await ok(api.post(`/v1/holds/${id}/confirm`, { if_available: true }));
  assert.equal((await ok(api.request("DELETE", "/v1/stock/tea"))).on_hand, 0);
  await expectProblem(404, "not_found", api.get("/v1/stock/tea"));
});

test("a page reads 200 SKUs in one request, or those with a prefix", async () => {
  const skus = list(200, (index) => `mug ${100 + index}&é,+`);
  await ok(api.post("/v1/imports/stock", { items: skus.map((sku) => ({ sku, quantity: 1 })) }));
  const ask = (pairs) => new Api(host.url, "page").get(`/v1/stock?${new URLSearchParams(pairs)}`);
  const listed = async (pairs) => (await ok(ask(pairs))).items.map(({ sku }) => sku);
  const named = skus.map((sku) => ["sku", sku]);
  assert.deepEqual(await listed(named), skus);
  assert.deepEqual(await listed([["sku", "unknown"], named[7]]), [skus[7]]);
  assert.deepEqual(await listed({ prefix: "mug 12" }), skus.slice(20, 30));
  await expectInvalid(ask([...named, ["sku", "one more"]]), /^sku: .*200/);
});

test("a transaction keeps its digits, is replayed, and leaves nothing when refused", async () => {
  const digits = "123456789012345678.12345678";
  const slot = JSON.stringify(booking("seat")).slice(1, -1);
  const body = `{"steps": [
    {"op": "createAccount", "id": "ann", "balance": 1},
    {"amount": ${digits}, "id": "ann", "op": "deposit"},
    {"op": "createReservation", ${slot}, "metadata": {"op": 1, "n": ${digits}}}]}`;
  const headers = { authorization: `Bearer ${api.token}`, "idempotency-key": "once" };
  const send = () => fetch(`${host.url}/v1/transactions`, { method: "POST", headers, body });
  const text = await (await send()).text();
  assert.equal(JSON.parse(text).results[1].balance, "123456789012345679.12345678");
  assert.ok(text.includes(`{"op": 1, "n": ${digits}}`), text);
  assert.equal(await (await send()).text(), text);

  const pay = { op: "withdraw", id: "ann", amount: digits };
  assert.equal((await expectProblem(409, "insufficient_funds", transact([pay, pay]))).step, 1);
  await ok(api.post("/v1/accounts/ann/withdraw", { amount: digits, reference: "rent" }));
  assert.equal((await ok(api.post("/v1/accounts/ann/deposit", { amount: "0.5" }))).balance, "1.5");
  const entries = await api.listAll("/v1/accounts/ann/entries", 3);
  assert.deepEqual(
    entries.map(({ reason, delta }) => `${reason} ${delta}`),
    ["open 1", `deposit ${digits}`, `withdraw -${digits}`, "deposit 0.5"],
  );
});

test("a transaction takes 100 steps on 1,000 keys, and no more", async () => {
  await ok(transact(list(100, (index) => stocked(`step-${index}`, 1))));
  await expectInvalid(transact(list(101, () => stocked("step-0", 1))), /^steps: .*100.*101/);
  const items = list(1000, (index) => ({ sku: `key-${index}`, quantity: 1 }));
  await ok(api.post("/v1/imports/stock", { items }));
  const holds = [items.slice(0, 500), items.slice(500)].map((lines) => ({
    op: "createHold",
    lines,
  }));
  await expectInvalid(transact([...holds, stocked("step-0", 1)]), /1,?000/);
  await ok(transact(holds));
});

test("a follower waits for the next event, and an empty wait keeps its place", async () => {
  const { next } = await ok(api.get("/v1/events?after=now"));
  assert.deepEqual(await ok(api.get("/v1/events?after=now&wait_ms=60")), { items: [], next });
  const waiting = ok(api.get(`/v1/events?after=${next}&wait_ms=30000`));
  await ok(api.get(`/v1/events?after=${next}&wait_ms=60`));
  const stock = await ok(api.put("/v1/stock/news", { quantity: 1 }));
  const { items } = await waiting;
  assert.deepEqual(
    items.map(({ type, data }) => [type, data]),
    [["stock.changed", stock]],
  );
  await expectProblem(410, "cursor_expired", api.get(`/v1/events?after=${next}999&wait_ms=30000`));
});

test("volleys and the second instance carry PATCH and DELETE", async () => {
  const sandbox = await api.sandbox({ strategy: "batched", instances: INSTANCES });
  const skus = ["a", "b", "c", "d"];
  const steps = [...skus, "held"].map((sku) => stocked(sku, 1));
  steps.push({ op: "createHold", lines: [{ sku: "held", quantity: 1 }] });
  const { results } = await ok(sandbox.post("/v1/transactions", { steps }));
  const edit = { method: "PATCH", path: `/v1/holds/${results[5].id}`, body: { ttl_seconds: 60 } };
  const [a, b, c, d] = skus.map((sku) => ({ method: "DELETE", path: `/v1/stock/${sku}` }));
  const bodies = (await volley(sandbox, [edit, edit, a, b])).map(({ body }) => body);
  for (const { method, path, body } of [edit, edit, c, d]) {
    bodies.push(await ok(sandbox.request(method, path, body)));
  }
  assert.equal(new Set(bodies.map(({ trace }) => trace.instance)).size, INSTANCES);
  assert.equal((await ok(sandbox.get(edit.path))).version, 5);
  assert.equal((await sandbox.listAll("/v1/stock")).length, 1);
});
