// Requests as people really send them, and requests past the limits.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { after, describe, test } from "node:test";

import { startHost } from "../support/index.ts";
import { booking, expectInvalid, expectProblem, expectStatus } from "./helpers.js";

const host = await startHost();
const { api } = host;
after(() => host.stop());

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
    "a form's texts and blanks": ['{"quantity": "7", "if_version": "", "reference": ""}'],
    "a spreadsheet's number": ['{"quantity": " 07.00 "}'],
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

  test("a blank stands for any optional field of any route", async () => {
    const { components, paths } = await expectStatus(200, api.get("/openapi.json"));
    const sandbox = await api.sandbox({ strategy: "batched" });
    const checked = [];
    for (const [path, operations] of Object.entries(paths)) {
      for (const [method, { requestBody }] of Object.entries(operations)) {
        const name = requestBody?.content["application/json"].schema.$ref.split("/").at(-1);
        const { properties = {}, required = [] } = components.schemas[name] ?? {};
        for (const field of Object.keys(properties).filter((it) => !required.includes(it))) {
          // Fields are read in order, so this one is reached only if the blank was accepted.
          const body = { [field]: "", unheard_of: 1 };
          const reply = sandbox.request(method.toUpperCase(), path.replace(/{.*}/, "x"), body);
          await expectInvalid(reply, /unknown field `unheard_of`/);
          checked.push(field);
        }
      }
    }
    assert.ok(checked.length > 20, `${checked}`);
  });

  test("PHP's [] for an empty body and for empty metadata", async () => {
    const php = booking("php", { metadata: [], ttl_seconds: "60" });
    const { id, metadata, status } = await expectStatus(201, api.post("/v1/reservations", php));
    assert.deepEqual([metadata, status], [{}, "held"]);
    await expectStatus(200, api.post(`/v1/reservations/${id}/confirm`, "[]"));
    await expectStatus(200, api.post(`/v1/reservations/${id}/cancel`, "[\n]"));
  });

  test("a time with its zone in brackets, as Java and Temporal write it", async () => {
    const start = "2030-03-10T09:00:00-04:00[America/New_York]";
    const end = "2030-03-10T14:00Z[!UTC][u-ca=iso8601]";
    const made = await expectStatus(
      201,
      api.post("/v1/reservations", booking("ny", { start, end })),
    );
    assert.deepEqual(
      [made.start, made.end],
      ["2030-03-10T13:00:00.000Z", "2030-03-10T14:00:00.000Z"],
    );
    const before = (to) => expectStatus(200, api.get(`/v1/reservations?resource=ny&to=${to}`));
    assert.equal((await before("2030-03-10T22:00+09:00[Asia/Tokyo]")).items.length, 0);
    assert.equal((await before("2030-03-10T22:01+09:00[Asia/Tokyo]")).items.length, 1);
  });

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
    await expectStatus(200, api.request("HEAD", "/v1/accounts/slash"));
  });
});

describe("a bad request names its field and its cause", () => {
  const cases = [
    ["PUT", "/v1/stock/a", { quantity: "many" }, /^quantity: must be a whole number/],
    ["PUT", "/v1/stock/a", { quantity: "1.000" }, /^quantity: .*not "1.000"/],
    ["PUT", "/v1/stock/a", { quantity: "1,000" }, /^quantity: .*not "1,000"/],
    ["PUT", "/v1/stock/a", { quantity: "1.5" }, /^quantity: .*not "1.5"/],
    ["PUT", "/v1/stock/a", { quantity: "" }, /^quantity: .*not ""/],
    ["PUT", "/v1/stock/a", { quantity: 1, reference: "\ud83c" }, /^reference: .*emoji/],
    ["POST", "/v1/reservations", booking("a", { metadata: { a: "\udf75" } }), /^metadata: .*emoji/],
    ["POST", "/v1/reservations", booking("a", { metadata: [1] }), /^metadata: must be an object/],
    ["POST", "/v1/reservations", booking("a", { customer: "" }), /^customer: is empty/],
    [
      "POST",
      "/v1/reservations",
      booking("a", { end: "2030-01-01T10:00[Europe/Oslo]" }),
      /^end: has no offset/,
    ],
    ["GET", "/v1/reservations?customer=", undefined, /^customer: is blank.*leave it out/],
    ["GET", "/v1/reservations?resource=a&from=&to=", undefined, /^from: is blank/],
    ["GET", "/v1/orders?account", undefined, /^account: is blank/],
    ["GET", "/v1/stock?limit=", undefined, /^limit: is blank/],
    ["GET", "/v1/stock?colour=", undefined, /unknown field `colour`/],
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
    ["PUT", "/v1/stock/", { quantity: 1 }, /^sku: is empty/],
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
    const reply = await api.request("PATCH", "/v1/stock/a");
    await expectProblem(405, "method_not_allowed", reply);
    assert.equal(reply.headers.get("allow"), "DELETE, GET, PUT");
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

describe("an import's item follows PUT's rules, and fails alone", () => {
  const deep = (levels) => "[".repeat(levels) + "]".repeat(levels);
  const cases = {
    null: ["null", null, /^an item must be a JSON object/],
    "a row of cells": ['["a", 1]', null, /^an item must be a JSON object/],
    "a cut emoji in its SKU": ['{"sku": "a\\ud83c", "quantity": 1}', null, /^sku: .*emoji/],
    "a cut emoji elsewhere": [
      '{"reference": "\\ud83c", "sku": "a", "quantity": 1}',
      "a",
      /^reference: .*emoji/,
    ],
    "122 nested arrays": [`{"sku": "a", "quantity": ${deep(122)}}`, "a", /^quantity: .*a list$/],
    "10,000 nested arrays": [`{"sku": "a", "quantity": ${deep(10_000)}}`, "a", /^quantity: /],
    "a number past any float": ['{"sku": "a", "quantity": 1e999}', "a", /out of range/],
    "quantity twice": [
      '{"sku": "a", "quantity": 1, "quantity": 2}',
      "a",
      /duplicate field `quantity`/,
    ],
    "a byte order mark": ['{"sku": "\ufeffa", "quantity": 1}', "\ufeffa", /^sku: .*U\+FEFF/],
  };
  for (const [name, [item, sku, detail]] of Object.entries(cases)) {
    test(name, async () => {
      const good = '{"sku": "beside", "quantity": "4", "reference": ""}';
      const imported = api.post("/v1/imports/stock", `{"items": [${item}, ${good}]}`);
      const [bad, beside] = (await expectStatus(200, imported)).items;
      assert.deepEqual([bad.status, bad.sku, beside.stock?.on_hand], [400, sku, 4]);
      assert.match(bad.error.detail, detail);
      await expectProblem(404, "not_found", api.get("/v1/stock/a"));
    });
  }
});

describe("an invisible character", () => {
  const url = encodeURIComponent;
  const makers = {
    sku: (name) => api.put(`/v1/stock/${url(name)}`, { quantity: 1 }),
    symbol: (name) => api.put(`/v1/prices/${url(name)}`, { price: 1 }),
    id: (id) => api.post("/v1/accounts", { id, balance: 1 }),
    resource: (name) => api.post("/v1/reservations", booking(name)),
    customer: (customer) => api.post("/v1/reservations", booking(randomUUID(), { customer })),
  };
  for (const [field, make] of Object.entries(makers)) {
    test(`is refused in a new ${field}`, () =>
      expectInvalid(make("\ufefftea"), new RegExp(`^${field}: .*byte order mark.*U\\+FEFF`)));
  }

  test("is refused in the resource of a move", async () => {
    const { id } = await expectStatus(201, makers.resource("stool"));
    const moved = api.post(`/v1/reservations/${id}/move`, { resource: "sofa\u200b" });
    await expectInvalid(moved, /^resource: .*U\+200B/);
  });

  test("is named, whichever it is", async () => {
    const codes = "00A0 00AD 200B 200C 200D 200E 2028 202E 2060 2800 3164 FE0F E0041".split(" ");
    for (const code of codes) {
      const name = `te${String.fromCodePoint(parseInt(code, 16))}a`;
      await expectInvalid(makers.sku(name), new RegExp(`"te<U\\+${code}>a"`));
    }
    await expectProblem(404, "not_found", api.get(`/v1/stock/${url("\ufefftea")}`), /U\+FEFF/);
  });

  test("is accepted where a script or an emoji needs it", async () => {
    const scotland = "🏴\u{e0067}\u{e0062}\u{e0073}\u{e0063}\u{e0074}\u{e007f}";
    const emoji = ["👩\u200d🍳", "❤\ufe0f\u200d🔥", "1\ufe0f\u20e3", scotland];
    for (const name of [...emoji, "کتاب\u200cها", "അവന്\u200d", "葛\u{e0100}城", "緑\u3000茶"]) {
      assert.equal((await expectStatus(200, makers.sku(name))).sku, name);
    }
  });

  test("stays usable in a name that is stored", async () => {
    const old = "\ufeffold";
    for (const make of Object.values(makers)) await make("old");
    for (const [table, column] of [
      ["stock", "sku"],
      ["prices", "symbol"],
      ["accounts", "id"],
      ["reservations", "resource"],
      ["reservations", "customer"],
    ]) {
      await host.d1(`UPDATE ${table} SET ${column} = ? WHERE ${column} = 'old'`, old);
    }
    assert.equal((await expectStatus(200, makers.sku(old))).version, 2);
    await expectStatus(200, api.post(`/v1/stock/${url(old)}/decrease`, { quantity: 1 }));
    await expectStatus(200, makers.symbol(old));
    const order = { account: old, symbol: old, side: "buy", quantity: 1 };
    await expectStatus(201, api.post("/v1/orders", order));
    await expectProblem(409, "slot_taken", makers.resource(old));
    await expectStatus(201, makers.customer(old));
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
  return fetch(host.url + path, {
    method: "PUT",
    headers: { authorization: "Bearer dev" },
    body,
    duplex: "half",
  });
}
