// The benchmarks' figures are worth only as much as the code that judges a run.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { test } from "node:test";

import { compare } from "../../bench/lib/rounds.ts";
import { percentile, range } from "../../bench/lib/stats.ts";
import { checkExclusion, drive, sustainedRate } from "../../bench/locks/sections.ts";
import { fromRoot } from "../support/index.ts";

const BURST = { clients: 3, prefix: "name-", names: 1, workMs: 5, rampMs: 0, durationMs: 0 };

test("a lock that lets two in fails its run", async () => {
  const noLock = (_, work) => work();
  const sections = await drive(BURST, () => noLock);
  assert.throws(() => checkExclusion(sections), /name-0 had two holders/);
});

test("a lock that skips the work fails its run", async () => {
  const sections = await drive(BURST, () => async () => {});
  assert.throws(() => checkExclusion(sections), /never ran/);
});

test("a lock that takes turns passes", async () => {
  let last = Promise.resolve();
  const sections = await drive(BURST, () => (_, work) => (last = last.then(work)));
  assert.equal(sections.length, 3);
  checkExclusion(sections);
});

test("a sustained rate leaves out the ramp and the tail", () => {
  const entries = [0, 1, 2, ...range(46).map((turn) => 100 + turn * 20), 5000];
  const sections = entries.map((enteredMs) => ({ enteredMs }));
  assert.equal(sustainedRate(sections, { names: 1, rampMs: 100, durationMs: 1000 }), 50);
});

test("a percentile is a value that was measured", () => {
  const values = range(200).toReversed();
  assert.deepEqual([percentile(values, 0.5), percentile(values, 0.99)], [99, 197]);
});

test("subjects take turns, and each gets its median", async () => {
  const order = [];
  const subject = (name, rates) => ({
    name,
    run: async () => (order.push(name), { perSecond: rates.shift() }),
  });
  const rows = await compare([subject("a", [90, 1, 5]), subject("b", [2, 3, 40])]);
  assert.equal(order.join(""), "abbaab");
  assert.deepEqual(
    rows.map((row) => row.median),
    [{ perSecond: 5 }, { perSecond: 3 }],
  );
});

test("an unknown benchmark is refused with the choices, before any build", () => {
  const { status, stderr } = spawnSync(fromRoot("scripts/bench"), ["lcks"], { encoding: "utf8" });
  assert.equal(status, 2);
  assert.match(stderr, /No benchmark starts with "lcks": package, locks-contended, /);
});
