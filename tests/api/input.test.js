// Requests as people really send them, and requests past the limits.
import assert from "node:assert/strict";
import { after, describe, test } from "node:test";

import { Worker } from "../support/index.ts";
import { expectInvalid, expectProblem, expectStatus } from "./helpers.js";

const worker = await Worker.start();
const { api } = worker;
after(() => worker.stop());

const booking = (resource, changes) => ({
  resource,
  customer: "ann",
  start: "2030-01-01T09:00:00Z",
  end: "2030-01-01T10:00:00Z",
  ...changes,
});

describe("input as people send it", () => {
  const ways = {
    "a byte-order mark": ['\ufeff{"quantity": 7}'],
    "CRLF line ends": ['\r\n{\r\n  "quantity": 7\r\n}\r\n'],
    "curl's default content type": [
      '{"quantity": 7}',
      { "content-type": "application/x-www-form-urlencoded" },
    ],
    "a lower-case bearer": ['{"quantity": 7}', { authorization: "bearer  dev" }],
    "a whole number with a point": ['{"quantity": 7.0}'],
    "null for what is optional": ['{"quantity": 7, "reference": null}'],
  };
  for (const [way, [body, headers]] of Object.entries(ways)) {
    test(way, async () => {
      const stock = await expectStatus(
        200,
        api.put(`/v1/stock/${encodeURIComponent(way)}`, body, headers),
      );
      assert.deepEqual(stock, { sku: way, on_hand: 7, held: 0, available: 7, version: 1 });
    });
  }

  test("a body of unknown length", async () => {
    const response = await sendChunked("/v1/stock/chunked", ['{"quan', 'tity": 3}']);
    assert.equal((await response.json()).on_hand, 3);
  });

  test("a space for the T, and a + that a query turned into a space", async () => {
    const times = { start: "2030-01-01 18:00:00+09:00", end: "2030-01-01 19:00:00+09:00" };
    const made = await expectStatus(201, api.post("/v1/reservations", booking("sofa", times)));
    assert.equal(Date.parse(made.start), Date.parse("2030-01-01T09:00:00Z"));
    const from = (time) =>
      expectStatus(200, api.get(`/v1/reservations?resource=sofa&from=${time}`));
    assert.equal((await from("2030-01-01T18:59:00+09:00")).items.length, 1);
    assert.equal((await from("2030-01-01T19:00:00+09:00")).items.length, 0);
  });

  test("identifiers with slashes, percent signs and markup stay as they are", async () => {
    for (const sku of ["a/b", "50%", "a+b c", "<b>'\"", "茶🍵", "decrease", "?x=#"]) {
      const path = `/v1/stock/${encodeURIComponent(sku)}`;
      await expectStatus(200, api.put(path, { quantity: 1 }));
      assert.equal((await expectStatus(200, api.get(path))).sku, sku);
    }
  });

  test("a trailing slash, and HEAD", async () => {
    await expectStatus(201, api.post("/v1/accounts/", { id: "slash", balance: 1.5 }));
    assert.equal(await expectStatus(200, api.request("HEAD", "/v1/accounts/slash")), "");
  });
});

describe("a bad request names its field and its cause", () => {
  const cases = [
    ["PUT", "/v1/stock/a", { quantity: "many" }, /^quantity: must be a whole number/],
    ["PUT", "/v1/stock/a", {}, /missing field `quantity`/],
    ["PUT", "/v1/stock/a", { quantity: 1, colour: "red" }, /unknown field `colour`/],
    ["PUT", "/v1/stock/a", '{"quantity": 1, "quantity": 2}', /duplicate field `quantity`/],
    ["PUT", "/v1/stock/a", '{"quantity": 1', /not valid JSON.*line 1/],
    ["PUT", "/v1/stock/a", '{"quantity": 1} x', /not valid JSON/],
    ["PUT", "/v1/stock/a", "[1]", /must be a JSON object/],
    ["PUT", "/v1/stock/a", "quantity=1", /must be a JSON object/],
    ["PUT", "/v1/stock/a", Buffer.from('\ufeff{"quantity": 1}', "utf16le"), /must be UTF-8/],
    ["PUT", "/v1/stock/a?dry_run=1", { quantity: 1 }, /dry_run/],
    ["PUT", "/v1/stock/%FF", { quantity: 1 }, /^sku: is not percent-encoded UTF-8/],
    ["PUT", "/v1/stock/a%00", { quantity: 1 }, /^sku: .*control/],
    ["PUT", "/v1/stock/", { quantity: 1 }, /^sku: must be 1 to 200/],
    [
      "POST",
      "/v1/holds",
      {
        lines: [
          { sku: "a", quantity: 1 },
          { sku: "b", quantity: 0 },
        ],
      },
      /^lines\[1\]\.quantity:/,
    ],
    ["POST", "/v1/holds/x/confirm", { force: true }, /`force`/],
    [
      "POST",
      "/v1/reservations",
      booking("a", { start: "2030-01-01T09:00:00" }),
      /^start: has no offset/,
    ],
    ["POST", "/v1/reservations", booking("a", { end: "2030-01-01T08:00:00Z" }), /^end:/],
    ["POST", "/v1/accounts", { id: "a", balance: "1,000" }, /^balance: must be a decimal/],
    ["GET", "/v1/stock?page=2", undefined, /`page`/],
    ["GET", "/v1/orders?account=caf%E9", undefined, /^the query: is not percent-encoded UTF-8/],
    ["GET", "/v1/stock?cursor=nonsense", undefined, /^cursor:/],
    ["GET", "/v1/reservations?from=2030-01-01T09:00:00", undefined, /^from: has no offset/],
  ];
  for (const [method, path, body, detail] of cases) {
    test(`${method} ${path}: ${detail.source}`, () =>
      expectInvalid(api.request(method, path, body), detail));
  }

  test("an Idempotency-Key in Latin-1, where é and è would arrive as one", () =>
    expectInvalid(
      api.put("/v1/stock/a", { quantity: 1 }, { "idempotency-key": "café" }),
      /^Idempotency-Key: .*UTF-8/,
    ));

  test("none of them wrote anything", () =>
    expectProblem(404, "not_found", api.get("/v1/stock/a")));

  test("an unknown route, and a wrong method", async () => {
    await expectProblem(404, "not_found", api.get("/v1/stock/a/b"), /%2F/);
    const reply = await api.request("DELETE", "/v1/stock/a");
    await expectProblem(405, "method_not_allowed", reply);
    assert.equal(reply.headers.get("allow"), "GET, PUT");
  });
});

describe("each limit admits its value and refuses the next", () => {
  const items = (count) =>
    Array.from({ length: count }, (_, index) => ({ sku: `bulk-${index}`, quantity: 1 }));
  const one = [{ sku: "bulk-999", quantity: 1 }];
  const metadata = (bytes) => ({ m: "x".repeat(bytes - '{"m":""}'.length) });
  const limits = [
    ["items", 1000, (count) => api.post("/v1/imports/stock", { items: items(count) })],
    ["lines", 500, (count) => api.post("/v1/holds", { lines: items(count) })],
    [
      "ttl_seconds",
      366 * 86_400,
      (ttl_seconds) => api.post("/v1/holds", { lines: one, ttl_seconds }),
    ],
    [
      "metadata",
      16_384,
      (bytes) => api.post("/v1/reservations", booking("big", { metadata: metadata(bytes) })),
    ],
    ["limit", 1000, (limit) => api.get(`/v1/stock?limit=${limit}`)],
    ["sku", 200, (length) => api.put(`/v1/stock/${"🍵".repeat(length)}`, { quantity: 1 })],
    ["quantity", 2 ** 53 - 1, (quantity) => api.put("/v1/stock/vast", { quantity })],
    [
      "Idempotency-Key",
      200,
      (length) =>
        api.put("/v1/stock/k", { quantity: 1 }, { "idempotency-key": "k".repeat(length) }),
    ],
    ["wait_ms", 60_000, (wait_ms) => api.post("/v1/locks/patient/acquire", { wait_ms })],
    ["work_ms", 1000, (work_ms) => api.post("/v1/sandboxes", { strategy: "none", work_ms })],
  ];
  for (const [field, most, send] of limits) {
    test(field, async () => {
      const { status, body } = await send(most);
      assert.ok(status === 200 || status === 201, JSON.stringify(body));
      await expectInvalid(send(most + 1), new RegExp(`^${field}: .*${most}`));
    });
  }

  test("the body, whether or not its length is declared", async () => {
    const padded = (bytes) => '{"quantity": 1}'.padEnd(bytes);
    const most = 2 * 1024 * 1024;
    await expectStatus(200, api.put("/v1/stock/padded", padded(most)));
    await expectProblem(413, "too_large", api.put("/v1/stock/padded", padded(most + 1)));
    assert.equal((await sendChunked("/v1/stock/padded", [padded(most), " "])).status, 413);
  });
});

test("an import answers for each item, and its list pages to the end", async () => {
  const sandbox = await api.sandbox({ strategy: "batched" });
  const items = Array.from({ length: 25 }, (_, index) => ({
    sku: `s${index + 10}`,
    quantity: index === 3 ? -1 : index,
  }));
  const imported = await expectStatus(200, sandbox.post("/v1/imports/stock", { items }));
  assert.deepEqual([imported.succeeded, imported.failed, imported.items[3].status], [24, 1, 400]);
  const listed = await sandbox.listAll("/v1/stock", 7);
  assert.deepEqual(
    listed.map(({ sku }) => sku),
    items.toSpliced(3, 1).map(({ sku }) => sku),
  );
});

test("20,000 SKUs are imported in 20 requests", async () => {
  const sandbox = await api.sandbox({ strategy: "batched", wait_ms: 120_000 });
  for (let part = 0; part < 20; part += 1) {
    const items = Array.from({ length: 1000 }, (_, at) => ({ sku: `${part}-${at}`, quantity: 2 }));
    await expectStatus(200, sandbox.post("/v1/imports/stock", { items }));
  }
  const listed = await sandbox.listAll("/v1/stock");
  assert.equal(listed.filter(({ on_hand }) => on_hand === 2).length, 20_000);
});

function sendChunked(path, chunks) {
  const body = ReadableStream.from(chunks.map((chunk) => Buffer.from(chunk)));
  return fetch(worker.url + path, {
    method: "PUT",
    headers: { authorization: "Bearer dev" },
    body,
    duplex: "half",
  });
}
