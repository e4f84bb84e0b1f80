// The races that every strategy is put through. Each takes the clients to spread its requests over,
// and gives the writes' replies, what came of them, and what should have.
import assert from "node:assert/strict";

import { times } from "../support/index.ts";

const inTurn = (apis, index) => apis[index % apis.length];

/** How many replies there were of each error code, or else status. */
export function tally(replies) {
  const counts = {};
  for (const { status, body } of replies) {
    const outcome = body.code ?? status;
    counts[outcome] = (counts[outcome] ?? 0) + 1;
  }
  return counts;
}

/** The body of a reply that must have succeeded. */
export async function ok(request) {
  const { status, body } = await request;
  assert.ok(status < 300, `${status} ${JSON.stringify(body)}`);
  return body;
}

export const setStock = (api, sku, quantity) => ok(api.put(`/v1/stock/${sku}`, { quantity }));

export const buy = (api, sku, headers) =>
  api.post(`/v1/stock/${sku}/decrease`, { quantity: 1 }, headers);

export const buyers = (apis, sku, count) => times(count, (index) => buy(inTurn(apis, index), sku));

/** What is on hand, and how many units the ledger says have left. */
export async function shelf(api, sku) {
  const stock = await ok(api.get(`/v1/stock/${sku}`));
  let sold = 0;
  for (const { reason, delta } of await api.listAll(`/v1/stock/${sku}/movements`)) {
    if (reason === "decrease" || reason === "confirm") sold -= delta;
  }
  return { left: stock.on_hand, sold };
}

export async function stock(apis, { units = 100, demand = 150, sku = "tea" } = {}) {
  await setStock(apis[0], sku, units);
  const replies = await buyers(apis, sku, demand);
  return {
    replies,
    actual: { ...tally(replies), ...(await shelf(apis[0], sku)) },
    expected: { 200: units, insufficient_stock: demand - units, left: 0, sold: units },
  };
}

export const lastUnit = (apis) => stock(apis, { units: 1, demand: 2, sku: "last" });

export async function chair(apis) {
  const book = (index, resource, [start, end]) =>
    inTurn(apis, index).post("/v1/reservations", {
      resource,
      start: `2040-05-01T${start}:00Z`,
      end: `2040-05-01T${end}:00Z`,
      customer: `customer ${index}`,
    });
  const first = ["03:00", "06:30"];
  const [overlapping, adjacent] = await Promise.all([
    times(6, (index) => book(index, "chair", index % 2 ? ["04:00", "07:30"] : first)),
    times(2, (index) => book(index, "bench", index % 2 ? ["06:30", "07:30"] : first)),
  ]);
  const stored = async (resource) =>
    (await ok(apis[0].get(`/v1/reservations?resource=${resource}`))).items.length;
  return {
    replies: [...overlapping, ...adjacent],
    actual: {
      overlapping: { ...tally(overlapping), stored: await stored("chair") },
      adjacent: { ...tally(adjacent), stored: await stored("bench") },
    },
    expected: {
      overlapping: { 201: 1, slot_taken: 5, stored: 1 },
      adjacent: { 201: 2, stored: 2 },
    },
  };
}

export async function orders(apis, { count = 30 } = {}) {
  const [api] = apis;
  await ok(api.post("/v1/accounts", { id: "ada", balance: "5000" }));
  await ok(api.put("/v1/prices/ACME", { price: "100" }));
  const order = { account: "ada", symbol: "ACME", side: "buy", quantity: "1" };
  const replies = await times(count, (index) => inTurn(apis, index).post("/v1/orders", order));
  const { balance, holdings } = await ok(api.get("/v1/accounts/ada"));
  const { items } = await ok(api.get("/v1/orders?account=ada"));
  return {
    replies,
    actual: { ...tally(replies), stored: items.length, balance, holdings },
    expected: {
      201: count,
      stored: count,
      balance: `${5000 - 100 * count}`,
      holdings: [{ symbol: "ACME", quantity: `${count}` }],
    },
  };
}

/** Holds that name two SKUs in opposite orders, and then a confirm against a cancel on each. */
export async function baskets(apis) {
  const [api] = apis;
  await Promise.all([setStock(api, "cup", 3), setStock(api, "saucer", 9)]);
  const lines = ["cup", "saucer"].map((sku) => ({ sku, quantity: 1 }));
  const holds = await times(6, (index) =>
    inTurn(apis, index).post("/v1/holds", { lines: index % 2 ? lines.toReversed() : lines }),
  );
  const held = holds.filter(({ status }) => status === 201);
  const endings = await times(2 * held.length, (index) => {
    const ending = index % 2 ? "cancel" : "confirm";
    return inTurn(apis, index).post(`/v1/holds/${held[index >> 1].body.id}/${ending}`);
  });
  const sold = endings.filter(({ body }) => body.status === "confirmed").length;
  return {
    replies: [...holds, ...endings],
    actual: [tally(holds), tally(endings), await shelf(api, "cup"), await shelf(api, "saucer")],
    expected: [
      { 201: 3, insufficient_stock: 3 },
      { 200: 3, not_held: 3 },
      { left: 3 - sold, sold },
      { left: 9 - sold, sold },
    ],
  };
}

/** One purchase of the last unit, sent several times at once under one idempotency key. */
export async function repeats(apis) {
  await setStock(apis[0], "once", 1);
  const key = { "idempotency-key": "order 1" };
  const replies = await times(4, (index) => buy(inTurn(apis, index), "once", key));
  return {
    replies,
    actual: { ...tally(replies), ...(await shelf(apis[0], "once")) },
    expected: { 200: 4, left: 0, sold: 1 },
  };
}

/** Asserts that a scenario came out right, and gives its replies. */
export async function comesOutRight(scenario) {
  const { replies, actual, expected } = await scenario;
  const failure = replies.find(({ status }) => status >= 500)?.body;
  assert.deepEqual({ failure, outcome: actual }, { failure: undefined, outcome: expected });
  return replies;
}

/** The version check would hide a broken lock, so a lock must never have needed it. */
export function assertNoCommitRefused(replies) {
  assert.deepEqual([...new Set(replies.map(({ body }) => body.trace.attempts))], [1]);
}
