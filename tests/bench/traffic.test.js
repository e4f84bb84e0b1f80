// The API benchmarks' traffic, and the invariant that judges each of their runs.
import assert from "node:assert/strict";
import { test } from "node:test";

import { readChoices } from "../../bench/api/choices.ts";
import { Catalogue, SHAPES } from "../../bench/api/shapes.ts";
import { Tally } from "../../bench/api/tally.ts";
import { range } from "../../bench/lib/stats.ts";

const SALE = { kind: "sale", skus: ["tea"] };
const HOLD = { kind: "hold", skus: ["tea"] };
const tea = (sold, held = 0) => [{ sku: "tea", sold, held }];

function tallyOf(write, ...replies) {
  const tally = new Tally();
  for (const reply of replies) tally.record(write, reply);
  return tally;
}

test("a write that was lost, doubled, or made though refused fails its run", () => {
  const tally = tallyOf(SALE, { status: 200 }, { status: 503, code: "busy" });
  tally.check(tea(1));
  assert.throws(() => tally.check(tea(0)), /has 0 sold of tea, but the replies say 1/);
  assert.throws(() => tally.check(tea(2)), /has 2 sold of tea/);
  assert.throws(() => tally.check(tea(1, 1)), /has 1 held of tea/);
  assert.throws(() => tally.check([]), /no row/);
});

test("a write in doubt may have happened once", () => {
  const tally = tallyOf(SALE, { status: 503, code: "outcome_unknown" });
  for (const sold of [0, 1]) tally.check(tea(sold));
  assert.throws(() => tally.check(tea(2)), /the replies say 0 to 1/);
});

test("a confirm sells what was held, and a cancel frees it", () => {
  const tally = tallyOf(HOLD, ...range(3).map(() => ({ status: 201 })));
  tally.end(HOLD, "confirm");
  tally.end(HOLD, "cancel");
  tally.check(tea(1, 1));
});

test("a reply that promises nothing fails its run", () => {
  assert.throws(() => tallyOf(SALE, { status: 500 }), /got 500/);
  assert.throws(() => tallyOf(SALE, { status: 409, code: "insufficient_stock" }), /got 409/);
});

test("zipf weighs a SKU by one over its rank", (t) => {
  const [catalogue, draws] = [new Catalogue(), 30_000];
  let draw = 0;
  t.mock.method(Math, "random", () => draw++ / draws);
  const picks = range(draws).map(() => catalogue.popular());
  const counts = [...Map.groupBy(picks, (sku) => sku).values()].map(({ length }) => length);
  assert.deepEqual(new Set(picks), new Set(catalogue.skus));
  for (const rank of [2, 10, 100]) assert.ok(Math.abs(counts[0] / rank - counts[rank - 1]) < 2);
});

test("in the shared shape a client keeps its smallest key, and all have the largest", () => {
  const catalogue = new Catalogue();
  const carts = range(200).map((client) => SHAPES.shared(catalogue, client).skus.toSorted());
  const distinct = (line) => new Set(carts.map((cart) => cart[line])).size;
  assert.deepEqual([distinct(0), distinct(1)], [200, 1]);
});

test("a wrong flag is refused with what it takes", () => {
  assert.deepEqual(readChoices({ shape: "hot, cart" }).shapes, ["hot", "cart"]);
  assert.throws(() => readChoices({ shape: "hto" }), /--shape takes hot, spread, .* not "hto"/);
  assert.throws(() => readChoices({ lanes: "1,0" }), /--lanes takes a whole number from 1/);
});
