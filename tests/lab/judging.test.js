// What the lab makes of given answers, with no server and no browser.
import assert from "node:assert/strict";
import { test } from "node:test";

import { buildSync } from "esbuild";

import { fromRoot } from "../../scripts/lib/root.ts";

// Node cannot import JSX, in which the scenarios draw.
const modules = [
  ...["lane", "settings", "scenarios/index", "compare/compare", "compare/deployment"],
  ...["race/audit", "race/figures", "race/pair", "race/verdict"],
];
const contents = modules.map((name) => `export * from "./${name}.ts";`).join("");
const stdin = { contents, resolveDir: fromRoot("www/src") };
const [{ text }] = buildSync({ stdin, bundle: true, format: "esm", write: false }).outputFiles;
const lab = await import(`data:text/javascript,${encodeURIComponent(text)}`);

const ACCEPTED = { status: 200 };
const REFUSED = { status: 409, code: "slot_taken" };
const BUSY = { status: 503, code: "busy" };
const DEADLOCK = { status: 503, code: "deadlock", detail: "the database answered 40P01" };
const UNKNOWN = {
  status: 503,
  code: "outcome_unknown",
  detail: "the write may have taken effect (nothing was written)",
};

const settingsOf = (query) => lab.check(lab.fromQuery(query)).settings;

function lanesOf(answers) {
  return answers.map(({ key = "a", status, ms = 10, seats, ...body }, index) =>
    lab.toLane(key, { body: { seats } }, { index, status, start_ms: 0, end_ms: ms, body }),
  );
}

function judge(query, states, answers, safe = true) {
  const [settings, lanes] = [settingsOf(query), lanesOf(answers)];
  const audit = lab.audit(new Map(Object.entries(states)), lanes, settings);
  return { ...lab.judge(audit, lanes, { name: settings.strategy, safe }, settings), audit };
}

test("each key has a verdict of its own, even when the totals are right", () => {
  const answers = [..."aaaabbc"].map((key) => ({ ...ACCEPTED, key }));
  const states = { a: { on_hand: 0 }, b: { on_hand: 2 }, c: { on_hand: 2 } };
  const { name, headline, audit } = judge("stock=3", states, answers);
  assert.deepEqual([name, headline], ["broken", "2 of 3 items came out wrong"]);
  assert.deepEqual(
    audit.keys.map(({ holds, headline }) => [holds, headline]),
    [
      [false, "Sold 4, but there were only 3"],
      [false, "Sold 2 of 3, but the stock says 2 left"],
      [true, "Sold 1 of 3, and the count is right"],
    ],
  );
});

test("every request is counted, and an unknown one is never said to have written nothing", () => {
  const answers = [ACCEPTED, DEADLOCK, DEADLOCK, UNKNOWN, UNKNOWN, UNKNOWN];
  const { headline, endings, caveat } = judge("stock=9", { a: { on_hand: 7 } }, answers);
  assert.equal(headline, "2 of 6 requests died in a deadlock");
  assert.deepEqual(endings, { accepted: 1, deadlocked: 2, unknown: 3 });
  assert.match(caveat, /“unknown”: .* may or may not have taken effect\.$/);
  assert.doesNotMatch(caveat, /nothing was written/);
});

test("an unknown outcome widens what is expected, and excuses nothing else", () => {
  const verdict = (on_hand) => judge("stock=9", { a: { on_hand } }, [ACCEPTED, UNKNOWN]).name;
  assert.deepEqual([9, 8, 7, 6].map(verdict), ["broken", "inconclusive", "inconclusive", "broken"]);
});

test("a class is broken by a thirteenth seat, a lost booking or a needless refusal", () => {
  const headline = (booked, answers) => {
    const items = booked.map((seats) => ({ seats }));
    const verdict = judge("scenario=class", { a: { items } }, answers);
    return `${verdict.name}: ${verdict.headline}`;
  };
  const [yes, no] = [ACCEPTED, REFUSED].map((answer) => (seats) => ({ ...answer, seats }));
  assert.match(headline([10], [yes(10), no(3)]), /^held: Booked 10 of 12/);
  assert.match(headline([10], [yes(10), no(2)]), /^broken: .* refused 1 who would have fitted/);
  assert.match(headline([10, 3], [yes(10), yes(3)]), /^broken: Booked 13 seats/);
  assert.match(headline([10], [yes(10), yes(2)]), /^broken: Promised 12 seats, but booked 10/);
});

test("an unsafe strategy that held is told what would break it", () => {
  for (const [query, other, advice] of [
    ["strategy=early-unlock", REFUSED, /raise Work to 300 ms/],
    ["strategy=early-unlock&work_ms=300", REFUSED, /add more clients/],
    ["strategy=early-unlock", BUSY, /raise the wait limit/],
    ["strategy=mutex&instances=1", REFUSED, /two instances/],
    ["strategy=expired-lease&lease_ms=5000", REFUSED, /clear Lease/],
  ]) {
    assert.match(judge(query, { a: { on_hand: 19 } }, [ACCEPTED, other], false).caveat, advice);
  }
  const [state, answer] = [{ items: [{ seats: 2 }] }, { ...ACCEPTED, seats: 2 }];
  assert.match(judge("scenario=class", { a: state }, [answer], false).caveat, /Everyone fitted/);
});

test("a story says how often a commit was refused, and tells two batches from one", () => {
  const traced = (read, startMs, extra) => {
    const spans = ["load", "commit"].map((name, step) => {
      return { name, start_ms: startMs + step, end_ms: startMs + step + 1 };
    });
    const values = [{ read: `${read}`, written: `${read - 1}` }];
    return { ...ACCEPTED, trace: { spans, values, attempts: 1, batch_size: 1, ...extra } };
  };
  const story = (...answers) => lab.findPair(lanesOf(answers), lab.SCENARIOS.stock, "").story;
  assert.match(story(traced(9, 0), traced(8, 5, { attempts: 2 })), /commit of #2 once,/);
  assert.match(story(traced(9, 0), traced(8, 5, { attempts: 4 })), /commit of #2 3 times,/);
  const batch = { batch_size: 5 };
  assert.match(story(traced(9, 0), traced(8, 5, batch)), /^#2 did not load until #1 had/);
  assert.match(story(traced(9, 0, batch), traced(8, 0, batch)), /^#1 and #2 were in one batch/);
});

test("by any figure, a strategy that gave up quickly ranks below one that served everyone", () => {
  const race = (name, answers) => ({
    strategy: { name, safe: true },
    result: { verdict: { name: "held" }, figures: lab.measure(lanesOf(answers)) },
  });
  const slow = { ...ACCEPTED, ms: 900 };
  const races = [race("hasty", [ACCEPTED, BUSY, BUSY]), race("patient", [slow, slow, slow])];
  assert.equal(races[0].result.figures.p50_ms, Infinity);
  for (const metric of lab.METRICS) {
    assert.equal(lab.rank(races, metric)[0].strategy.name, "patient", metric.name);
  }
});

test("a strategy that needs nothing still needs the database that it ran on", () => {
  const strategy = { name: "batched", needs: "nothing" };
  assert.deepEqual(lab.deploymentOf(strategy, settingsOf("")).services, []);
  const { services, secrets, migration } = lab.deploymentOf(strategy, settingsOf("database=mysql"));
  assert.deepEqual([services, Object.keys(secrets)], [["MySQL"], ["MYSQL_URL"]]);
  assert.equal(migration, `scripts/migrate ${secrets.MYSQL_URL}`);
});
