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
import { accepted } from "./workloads/workload.ts";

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
    const denied = accepted(stock.history, "adjust").at(-1);
    const history = stock.history.filter((operation) => operation !== denied);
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

  test("a hold that is confirmed after its units were shown free, or lives past its time", async () => {
    const expires_at = new Date(performance.timeOrigin + 1000).toISOString();
    const level = (held, version) => ({ on_hand: 1, held, version });
    const at = (called_ms, returned_ms, request, answer) => ({
      request,
      answer,
      called_ms,
      returned_ms,
    });
    const start = [
      at(0, 1, { kind: "adjust", sku: "tea", delta: 1 }, level(0, 1)),
      at(2, 3, { kind: "hold" }, { id: "h", status: "held", expires_at }),
    ];
    const read = (held) => at(2000, 2001, { kind: "read", sku: "tea" }, level(held, 2));
    const confirm = (answer) => at(500, 3000, { kind: "confirm", id: "h" }, answer);
    const judge = (...rest) => {
      const history = [...start, ...rest];
      return found(stock, { history, storedRows: stock.workload.expectedRows(history) });
    };
    assert.deepEqual(
      await judge(read(0), confirm({ code: "not_held", current_status: "expired" })),
      [],
    );
    assert.deepEqual(await judge(read(0), confirm({ id: "h", status: "confirmed" })), [
      "not linearizable",
    ]);
    assert.deepEqual(await judge(read(1)), ["not linearizable"]);
  });

  test("an overdraft", async () => {
    const order = { request: { kind: "buy", quantity: 11 }, answer: { id: "x", cost: "1100" } };
    const history = afterAll(account.history, order);
    const storedRows = [...account.storedRows, "x"];
    assert.deepEqual(await found(account, { history, storedRows }), ["not linearizable"]);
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
