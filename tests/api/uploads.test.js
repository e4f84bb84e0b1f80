// Bodies and readers that stall, and more than a host has room for. memory.ts measures them.
import assert from "node:assert/strict";
import { once } from "node:events";
import { request } from "node:http";
import { after, test } from "node:test";

import { Api, isWorker, startHost, times, until } from "../support/index.ts";
import { booking, expectProblem, expectStatus, INSTANCES, volley } from "./helpers.js";
import { ignorePages, stall } from "./stall.ts";

const IMPORTS = "/v1/imports/stock";
const LARGE = 1_600_000;

// Logs when the Worker turns to the body of a request that is marked as slow.
const prelude = `
  const { arrayBuffer } = Request.prototype;
  Request.prototype.arrayBuffer = function () {
    if (this.headers.has("x-slow")) console.log("awaiting " + this.headers.get("x-slow"));
    return arrayBuffer.call(this);
  };`;
const host = await startHost({ peer: true, prelude });
const api = new Api(host.directUrl, host.api.token);
const stranger = new Api(host.directUrl);
after(() => host.stop());

const importOne = (client) => client.post(IMPORTS, { items: [{ sku: "tea", quantity: 9 }] });
const padded = (body) => JSON.stringify(body).padEnd(5000);

test("a request that is not let in is answered before its body has come", async () => {
  const statuses = await Promise.all([
    stall(stranger, IMPORTS, 10_000),
    stall(new Api(api.url, "wrong"), "/v1/locks/a/acquire", 10_000, true),
    stall(api, "/v1/nothing", 10_000),
    stall(stranger, "/v1/sandboxes", 10_000),
    stall(stranger, "/v1/sandboxes", 10_000, true),
  ]);
  assert.deepEqual(statuses, [401, 401, 404, 413, 413]);
});

test("a body that stalls is timed out, and until then keeps out only its like", async () => {
  const sandbox = await api.sandbox({ strategy: "batched" });
  const stalled = Promise.all([
    stall(api, IMPORTS, LARGE),
    stall(api, "/v1/stock/tea/decrease", 20),
    stall(api, "/v1/stock/tea/decrease", 20, true),
    stall(stranger, "/v1/sandboxes", 20),
  ]);
  await until("the room to be taken", async () => (await importOne(api)).status === 503, 5000);
  await Promise.all([
    expectProblem(503, "busy", api.post(IMPORTS, "{}".padEnd(LARGE)), /large requests/),
    expectProblem(503, "busy", api.put("/v1/stock/tea", padded({ quantity: 1 }))),
    stall(api, IMPORTS, 10_000, true).then((status) => assert.equal(status, 503)),
    expectStatus(200, api.put("/v1/stock/tea", { quantity: 1 })),
    expectStatus(200, api.post("/v1/locks/a/acquire", padded({}))),
    expectStatus(200, importOne(sandbox)),
  ]);
  assert.deepEqual(await stalled, [408, 408, 408, 408]);
  await expectStatus(200, importOne(api));
});

test("an upload that is broken off gives its room back", async () => {
  const hangUp = new AbortController();
  const stalled = stall(api, IMPORTS, LARGE, false, hangUp.signal).catch(() => {});
  await until("the room to be taken", async () => (await importOne(api)).status === 503, 5000);
  hangUp.abort();
  await stalled;
  await until("the room to be free", async () => (await importOne(api)).status === 200);
});

test("the imports of a volley count too, however short", async () => {
  // The work keeps the first ones in progress until the last has come.
  const sandbox = await api.sandbox({ strategy: "batched", work_ms: 25 });
  const one = { method: "POST", path: IMPORTS, body: { items: [0] } };
  const lines = await volley(sandbox, Array(60).fill(one));
  assert.deepEqual(new Set(lines.map(({ status }) => status)), new Set([200, 503]));
});

test("a refusal binds a send whose body was still arriving, on any instance", async () => {
  const sandbox = await api.sandbox({ strategy: "batched", instances: INSTANCES });
  // A sandbox's writes take turns between the instances, and each round has five.
  for (const [sku, client] of Object.entries({ a: api, b: sandbox, c: sandbox })) {
    const [path, sale] = [`/v1/stock/${sku}`, '{"quantity": 1}'];
    const key = { "idempotency-key": `slow-${sku}` };
    await expectStatus(200, client.put(path, { quantity: 0 }));
    const authorization = `Bearer ${client.token}`;
    const headers = {
      ...key,
      authorization,
      "content-length": sale.length,
      ...(isWorker ? { "x-slow": sku } : { expect: "100-continue" }),
    };
    const first = request(`${api.url}${path}/decrease`, { method: "POST", headers });
    first.write(sale.slice(0, 1));
    // A server says "100 Continue" when it turns to the body.
    if (isWorker) await until("the first send", () => host.logs.includes(`awaiting ${sku}`));
    else await once(first, "continue");
    await expectStatus(409, client.post(`${path}/decrease`, sale, key));
    await expectStatus(200, client.put(path, { quantity: 1 }));
    const [response] = await once(first.end(sale.slice(1)), "response");
    assert.equal(response.resume().statusCode, 409, sku);
    await expectStatus(200, client.post(`${path}/decrease`, sale, key));
  }
});

test("ending a large hold needs room as making it did, and a small one does not", async () => {
  const items = Array.from({ length: 30 }, (_, at) => ({
    sku: `${at}`.padEnd(200, "x"),
    quantity: 2,
  }));
  await expectStatus(200, api.post(IMPORTS, { items }));
  const lines = items.map(({ sku }) => ({ sku, quantity: 1 }));
  const hold = async (lines) => (await expectStatus(201, api.post("/v1/holds", { lines }))).id;
  const [large, small] = [await hold(lines), await hold(lines.slice(0, 1))];
  const hangUp = new AbortController();
  const stalled = stall(api, IMPORTS, LARGE, false, hangUp.signal).catch(() => {});
  try {
    await until("the room to be taken", async () => (await importOne(api)).status === 503, 5000);
    await expectProblem(503, "busy", api.post(`/v1/holds/${large}/cancel`), /large requests/);
    await expectProblem(503, "busy", api.post(`/v1/holds/${large}/confirm`), /large requests/);
    await expectStatus(200, api.post(`/v1/holds/${small}/confirm`));
  } finally {
    hangUp.abort();
    await stalled;
  }
  await until("room", async () => (await api.post(`/v1/holds/${large}/confirm`)).status === 200);
});

test("large pages that are not read keep out only their like, until their callers leave", async () => {
  const [page, metadata] = ["/v1/reservations?limit=128", { a: "x".repeat(16_376) }];
  const sandbox = await api.sandbox({ strategy: "batched" });
  const book = (client, count) =>
    times(count, (at) => client.post("/v1/reservations", booking(`${at}`, { metadata })));
  for (let at = 0; at < 128; at += 1) {
    await expectStatus(201, api.post("/v1/reservations", booking(`${at}`, { metadata })));
  }
  await book(sandbox, 5);
  assert.equal((await expectStatus(200, api.get(page))).items.length, 128);
  const readers = [];
  try {
    await until(
      "the room to be taken",
      async () => {
        if (readers.length < 30) readers.push(ignorePages(api, readers.length));
        return (await api.get(page)).status === 503;
      },
      60_000,
    );
    await expectStatus(200, api.get("/v1/reservations?limit=3"));
    await expectStatus(200, sandbox.get(page));
    await expectStatus(200, importOne(api));
  } finally {
    for (const reader of readers) reader.destroy();
  }
  await until("the room to be free", async () => (await api.get(page)).status === 200);

  // A volley's lines wait in memory too.
  const lines = await volley(sandbox, Array(120).fill({ method: "GET", path: page }));
  assert.deepEqual(new Set(lines.map(({ status }) => status)), new Set([200, 503]));
});
