// Repeats, rounding and pages: answers that can be wrong without any race.
import assert from "node:assert/strict";
import { once } from "node:events";
import { request } from "node:http";
import { after, describe, test } from "node:test";

import { startHost } from "../support/index.ts";
import { booking, expectInvalid, expectProblem, expectStatus } from "./helpers.js";

const host = await startHost();
const { api } = host;
after(() => host.stop());

describe("an Idempotency-Key", () => {
  /** Buys one unit, with a header line for each of `lines`, and gives the status. */
  async function buy(sku, lines) {
    const headers = { authorization: `Bearer ${api.token}`, "idempotency-key": lines };
    const sale = request(`${api.url}/v1/stock/${sku}/decrease`, { method: "POST", headers });
    const [response] = await once(sale.end('{"quantity": 1}'), "response");
    return response.resume().statusCode;
  }

  async function unitsSold(sku, sends, between = () => {}) {
    await expectStatus(200, api.put(`/v1/stock/${sku}`, { quantity: 100 }));
    for (const lines of sends) {
      assert.equal(await buy(sku, lines), 200, `${lines}`);
      await between();
    }
    return 100 - (await expectStatus(200, api.get(`/v1/stock/${sku}`))).on_hand;
  }

  const keys = {
    plain: "order-1",
    comma: "order 2, line 1",
    "last comma": "order 4,",
    quote: 'the "third" \\ order',
    longest: "k".repeat(200),
  };
  for (const [name, key] of Object.entries(keys)) {
    test(`is one key however HTTP spells it: ${name}`, async () => {
      const quoted = JSON.stringify(key);
      const sends = [[key, key], [key], [quoted], [quoted, key, quoted], [`${key},${key}`]];
      assert.equal(await unitsSold(name, [...sends, [` ${key}\t`]]), 1);
    });
  }

  test("that differs is another key", async () => {
    const others = ["a", "A", "a,b", "b,a", "a,ab", "a a", "aa", '"a', "a,", ",a", "a,,a", ","];
    assert.equal(await unitsSold("others", others), others.length);
  });

  test("is refused if it is plainly two, or none", async () => {
    const put = (key) => api.put("/v1/stock/two", { quantity: 1 }, { "idempotency-key": key });
    await expectInvalid(put('"a", "b"'), /^Idempotency-Key: .*several/);
    await expectInvalid(put('""'), /^Idempotency-Key: is empty/);
  });

  test("is found where release 0.1 stored it, under its spelling", async () => {
    for (const [key, spelling] of [
      ["older", '"older"'],
      ["oldest", "oldest, oldest"],
    ]) {
      const move = () =>
        host.d1("UPDATE idempotency_records SET id = ? WHERE id = ?", spelling, key);
      assert.equal(await unitsSold(key, [spelling, spelling], move), 1);
    }
  });

  test("replays an import that is written in another way", async () => {
    const send = (item) =>
      api.post("/v1/imports/stock", `{"items": [${item}, null]}`, { "idempotency-key": "import" });
    const first = await expectStatus(200, send('{"sku": "cup", "quantity": 5.0}'));
    for (const item of [
      '{"sku": "cup", "quantity": 5}',
      '{"quantity": "5", "sku": "\\u0063up", "reference": "", "if_version": null}',
    ]) {
      assert.deepEqual(await expectStatus(200, send(item)), first);
    }
    await expectProblem(422, "idempotency_key_reused", send('{"sku": "cup", "quantity": 6}'));
  });
});

describe("an order's cost", () => {
  const order = (account, side, quantity) =>
    api.post("/v1/orders", { account, symbol: "gold", side, quantity });
  const open = async (id, balance) => {
    await expectStatus(200, api.put("/v1/prices/gold", { price: "0.5" }));
    await expectStatus(201, api.post("/v1/accounts", { id, balance }));
  };

  test("is never nothing", async () => {
    await open("poor", "0");
    await expectProblem(409, "insufficient_funds", order("poor", "buy", "0.00000001"));
    await open("rich", "1");
    await expectStatus(201, order("rich", "buy", "1"));
    await expectInvalid(order("rich", "sell", "0.00000001"), /^quantity: is too small/);
  });

  test("is rounded up for a buy and down for a sale", async () => {
    await open("ann", "1");
    const cost = async (...rest) => (await expectStatus(201, order("ann", ...rest))).cost;
    assert.deepEqual(
      [await cost("buy", "0.00000005"), await cost("sell", "0.00000003")],
      ["0.00000003", "0.00000001"],
    );
    assert.equal((await expectStatus(200, api.get("/v1/accounts/ann"))).balance, "0.99999998");
  });
});

describe("while reservations are moved between pages", () => {
  const day = (number) => ({
    start: `2030-01-${number}T09:00:00Z`,
    end: `2030-01-${number}T10:00:00Z`,
  });

  /** Lists six in pages of two. After the first page, the earliest and the latest change ends. */
  async function list(resource, order) {
    const ids = [];
    for (let number = 11; number <= 16; number += 1) {
      const made = api.post("/v1/reservations", booking(resource, day(number)));
      ids.push((await expectStatus(201, made)).id);
    }
    const listed = [];
    for (let cursor = ""; cursor !== null;) {
      const path = `/v1/reservations?resource=${resource}&limit=2&cursor=${cursor}${order}`;
      const page = await expectStatus(200, api.get(path));
      listed.push(...page.items.map(({ id }) => ids.indexOf(id)));
      if (cursor === "") {
        await expectStatus(200, api.post(`/v1/reservations/${ids[0]}/move`, day(20)));
        await expectStatus(200, api.post(`/v1/reservations/${ids[5]}/move`, day(10)));
      }
      cursor = page.next;
    }
    return listed;
  }

  test("by id, each is listed once", async () => {
    assert.deepEqual((await list("desk", "&order=id")).sort(), [0, 1, 2, 3, 4, 5]);
  });

  test("by start, each page shows its stretch of time as it then is", async () => {
    assert.deepEqual(await list("room", ""), [0, 1, 2, 3, 4, 0]);
  });
});
