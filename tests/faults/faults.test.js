// Each fault once, and proof that the checks can fail. scripts/prove runs every combination, and
// also holds the locks to a time limit, which a busy machine could miss.
import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { until } from "../support/index.ts";
import { check } from "./checks.ts";
import { GENERAL_FAULTS, REDIS_FAULTS } from "./faults.ts";
import { runScenario } from "./scenario.ts";
import { Stack } from "./stack.ts";
import { Stalls } from "./stalls.ts";

let stack;
before(async () => (stack = await Stack.start(1)));
after(() => stack?.stop());

const run = (strategy, database, faults, timing) =>
  runScenario(stack, { strategy, database, faults, workMs: 10, leaseMs: 600, ...timing });
const kindsOf = (violations) => [...new Set(violations.map(({ kind }) => kind))];
const CALM = { "no fault": () => sleep(250) };

describe("under faults, no write is lost or doubled and every key comes free", () => {
  const { "database killed": databaseKilled, "commit's reply lost": replyLost } = GENERAL_FAULTS;
  const scenarios = [
    ["batched", "d1", GENERAL_FAULTS],
    ["redis-fair", "postgres", { ...REDIS_FAULTS, replyLost, databaseKilled }],
    ["pessimistic", "mysql", { replyLost, databaseKilled }],
  ];
  for (const [strategy, database, faults] of scenarios) {
    test(`${strategy} on ${database}`, async () => {
      const { violations, counts } = await run(strategy, database, faults);
      assert.deepEqual(violations, []);
      assert.ok(counts["writes accepted"] > Object.keys(faults).length);
    });
  }
});

describe("the checks catch a teaching strategy", () => {
  const lessons = [
    ["none", "d1", "not linearizable"],
    ["mutex", "d1", "not linearizable"],
    ["early-unlock", "d1", "not linearizable"],
    ["expired-lease", "d1", "not linearizable"],
    ["share-lock", "mysql", "deadlock"],
  ];
  for (const [strategy, database, kind] of lessons) {
    test(`${strategy}: ${kind}`, async () => {
      const timing = { workMs: 40, leaseMs: strategy === "expired-lease" ? 10 : 600 };
      const isCaught = async () =>
        kindsOf((await run(strategy, database, CALM, timing)).violations).includes(kind);
      await until(`${strategy} to be caught`, isCaught, 180_000);
    });
  }
});

describe("the checks catch a doctored history", () => {
  let stock, seats, account;
  before(async () => {
    const { evidence, violations } = await run("optimistic", "d1", CALM);
    assert.deepEqual(violations, []);
    [stock, seats, account] = evidence;
  });

  const found = async (evidence, changes) => kindsOf(await check({ ...evidence, ...changes }));
  const afterAll = (history, operation) => {
    const called_ms = performance.now();
    return [...history, { ...operation, called_ms, returned_ms: called_ms + 1 }];
  };

  test("an acknowledged write that left no row", async () => {
    assert.deepEqual(await found(stock, { storedRows: stock.storedRows.slice(1) }), ["lost"]);
  });

  test("a write that left two rows", async () => {
    const storedRows = [...stock.storedRows, stock.storedRows[0]];
    assert.deepEqual(await found(stock, { storedRows }), ["surplus"]);
  });

  test("a write that took effect, though its caller was told otherwise", async () => {
    const history = stock.history.slice(1);
    assert.deepEqual(await found(stock, { history }), ["surplus", "not linearizable"]);
  });

  test("a read of a state that was true, but earlier", async () => {
    const [{ request, answer }] = stock.history;
    const read = { request: { kind: "read", sku: request.sku }, answer };
    const history = afterAll(stock.history, read);
    assert.deepEqual(await found(stock, { history }), ["not linearizable"]);
  });

  test("a double booking", async () => {
    const slot = { resource: "loft", start: "1", end: "2" };
    const booking = (id) => ({
      request: { kind: "book", slot },
      answer: { id, status: "confirmed" },
    });
    const booked = (...ids) => ({
      history: ids.map(booking).reduce(afterAll, seats.history),
      storedRows: [...seats.storedRows, ...ids],
    });
    assert.deepEqual(await found(seats, booked("first")), []);
    assert.deepEqual(await found(seats, booked("first", "second")), ["not linearizable"]);
  });

  const at = (called_ms, request, answer, returned_ms = called_ms + 1) => ({
    request,
    answer,
    called_ms,
    returned_ms,
  });
  const judge = (evidence, history) =>
    found(evidence, { history, storedRows: evidence.workload.expectedRows(history) });
  /** After `start`, the sound ending passes, and each of the others does not. */
  const assertOnlyFirstPasses = async (evidence, start, sound, ...doctored) => {
    assert.deepEqual(await judge(evidence, [...start, ...sound]), []);
    for (const ending of doctored) {
      const kinds = await judge(evidence, [...start, ...ending]);
      assert.deepEqual(kinds, ["not linearizable"], JSON.stringify(ending));
    }
  };

  test("a class that is overfilled, or a refusal while one of several has room", async () => {
    const slot = (resource, seats) => ({ resource, start: "1", end: "2", seats });
    const booked = (id, resource) => ({ id, resource, status: "confirmed" });
    const start = [
      at(0, { kind: "declare", resource: "hall", capacity: 3 }, { capacity: 3 }),
      at(2, { kind: "book", slot: slot("hall", 2) }, booked("a", "hall")),
      at(4, { kind: "book", slot: slot("loft") }, booked("b", "loft")),
    ];
    const any = { kind: "book_any", any_of: ["loft", "hall"], slot: slot("") };
    await assertOnlyFirstPasses(
      seats,
      start,
      [at(6, any, booked("c", "hall"))],
      [at(6, any, booked("c", "loft"))],
      [at(6, any, { code: "slot_taken", seats_available: 0 })],
      [at(6, { kind: "book", slot: slot("hall", 2) }, booked("c", "hall"))],
    );
  });

  const level = (on_hand, held, version) => ({ on_hand, held, version });
  const cart = (status, version, quantity = 1, dueMs = 1000) => ({
    id: "h",
    status,
    version,
    lines: [{ sku: "tea", quantity }],
    expires_at: new Date(performance.timeOrigin + dueMs).toISOString(),
  });
  const read = (ms, ...numbers) => at(ms, { kind: "read", sku: "tea" }, level(...numbers));
  const setTea = { kind: "set", sku: "tea", quantity: 2 };
  const held = [
    at(0, setTea, level(2, 0, 1)),
    at(2, { kind: "hold", lines: { tea: 1 } }, cart("held", 1)),
  ];

  test("a hold that is confirmed after its units were shown free, or lives past its time", () => {
    const confirm = (answer) => at(500, { kind: "confirm", id: "h" }, answer, 3000);
    return assertOnlyFirstPasses(
      stock,
      held,
      [read(2000, 2, 0, 2), confirm({ code: "not_held", current_status: "expired" })],
      [read(2000, 2, 0, 2), confirm(cart("confirmed", 2))],
      [read(2000, 2, 1, 2)],
    );
  });

  test("a confirm that takes the lines from before an edit", () => {
    const edit = at(10, { kind: "edit", id: "h", lines: { tea: 2 } }, cart("held", 2, 2));
    const confirm = at(10, { kind: "confirm", id: "h" }, cart("confirmed", 3, 2));
    const start = [...held, edit, confirm];
    return assertOnlyFirstPasses(stock, start, [read(20, 0, 0, 4)], [read(20, 1, 1, 4)]);
  });

  test("an extended hold that ends at its old time", () => {
    const extend = at(10, { kind: "edit", id: "h", ttl_seconds: 3 }, cart("held", 2, 1, 3000));
    const start = [...held, extend];
    return assertOnlyFirstPasses(stock, start, [read(2000, 2, 1, 2)], [read(2000, 2, 0, 2)]);
  });

  test("a late confirm that sells twice, or sells what is gone", () => {
    const late = (ms) =>
      at(ms, { kind: "confirm", id: "h", if_available: true }, cart("confirmed", 3));
    const sellOut = at(1500, { kind: "adjust", sku: "tea", delta: -2 }, level(0, 0, 3));
    return assertOnlyFirstPasses(
      stock,
      held,
      [late(2000), late(2010), read(2020, 1, 0, 3)],
      [late(2000), late(2010), read(2020, 0, 0, 4)],
      [sellOut, late(2000)],
    );
  });

  test("a SKU that is deleted while it is held, or starts its versions again", () => {
    const remove = (ms, inUse) => at(ms, { kind: "delete", sku: "tea" }, level(2, inUse, 2));
    const remake = (version) => at(2010, setTea, level(2, 0, version));
    const sound = [remove(2000, 0), remake(4)];
    return assertOnlyFirstPasses(stock, held, sound, [remove(2000, 0), remake(1)], [remove(10, 1)]);
  });

  const money = (balance) => ({ balance: `${balance}`, holdings: [] });
  const opened = ["a", "b"].map((id) => at(0, { kind: "open", id, balance: 5 }, money(5)));

  test("an overdraft", () => {
    const withdraw = (answer) => at(10, { kind: "withdraw", id: "a", amount: 6 }, answer);
    const quote = at(0, { kind: "quote", price: 6 }, { price: "6" });
    const buy = at(10, { kind: "buy", id: "a", quantity: 1 }, { id: "x", cost: "6" });
    const refused = withdraw({ code: "insufficient_funds" });
    return assertOnlyFirstPasses(
      account,
      [...opened, quote],
      [refused],
      [withdraw(money(-1))],
      [buy],
    );
  });

  test("a transaction that is seen half done, or keeps a step though it was refused", () => {
    const transfer = (amount, answer) => {
      const deposit = { kind: "deposit", id: "b", amount };
      const steps = [deposit, { kind: "withdraw", id: "a", amount }];
      return at(10, { kind: "transaction", steps }, answer, 100);
    };
    const done = transfer(5, { results: [money(10), money(0)] });
    const refused = (step) => transfer(6, { code: "insufficient_funds", step });
    const balance = (ms, id, amount) => at(ms, { kind: "read", id }, money(amount));
    return assertOnlyFirstPasses(
      account,
      opened,
      [done, refused(1), balance(20, "b", 10), balance(30, "a", 0)],
      [done, balance(20, "b", 10), balance(30, "a", 5)],
      [refused(1), balance(200, "b", 11)],
      [refused(0)],
    );
  });
});

test("a stall is the longest time in which nobody got the key", () => {
  const stalls = new Stalls(["tea", "cups"], true);
  const [site] = stack.sites;
  const see = (sql, atMs) => stalls.noteRequest(site, Buffer.from(sql), atMs);
  see("idempotency_records tea", 1100);
  see("fencepost_locks tea", 2000);
  see("idempotency_records cups", 3000);
  see("idempotency_records tea", 4100);
  stalls.noteWatch({ fault: "kill", key: "tea", site, fromMs: 1000, toMs: 4200 });
  assert.deepEqual(stalls.measure(), [{ fault: "kill", key: "tea", ms: 3000 }]);

  see("idempotency_records cups", 6000);
  see("idempotency_records cups tea", 7500);
  stalls.noteWatch({ fault: "kill", key: "tea", site, fromMs: 5000, toMs: 7600 });
  assert.equal(stalls.measure()[1].ms, 1500, "its next writer was waiting for cups");
});
