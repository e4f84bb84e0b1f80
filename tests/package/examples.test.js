import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { after, describe, test } from "node:test";

import { Api, startRedis, times } from "../support/index.ts";
import { Partner } from "./support/partner.js";
import { Project, redisVars } from "./support/project.js";
import { startInWorkerd } from "./support/workerd.js";

const [project, redis] = await Promise.all([Project.install(), startRedis()]);
after(() => Promise.all([project.remove(), redis.stop()]));

async function start(t, file) {
  const partner = await Partner.start();
  const vars = { ...redisVars(redis), PARTNER_URL: partner.url };
  const worker = await startInWorkerd(project, `examples/${file}`, vars);
  t.after(() => Promise.all([worker.stop(), partner.stop()]));
  const database = await worker.database();
  const schema = await readFile(project.path("examples/schema.sql"), "utf8");
  // `exec` takes each line for a statement, even an empty one.
  await database.exec(schema.replace(/\n+/g, "\n"));
  return { api: new Api(worker.url), partner, database };
}

describe("examples", () => {
  test("the cron job runs once for each tick, and never beside an earlier run", async (t) => {
    const { api, partner, database } = await start(t, "cron.ts");
    const run = async (minute) => {
      const time = 1_800_000_000_000 + minute * 60_000;
      assert.equal((await api.get(`/cdn-cgi/local/scheduled?time=${time}`)).status, 200);
    };
    const mailed = () => partner.calls.map(({ body }) => body);
    const slow = run(0);
    const paused = await partner.call(0);
    partner.onCall = ({ answer }) => answer();
    await Promise.all([run(0), run(1)]);
    assert.deepEqual(mailed(), ["41"]);
    paused.answer();
    await slow;

    // An instance that starts late would find this one to send.
    await database.exec("INSERT INTO invoices (id, cents) VALUES ('43', 100)");
    await run(0);
    assert.deepEqual(mailed(), ["41", "42"]);
    await run(2);
    assert.deepEqual(mailed(), ["41", "42", "43"]);
  });

  test("the Hono route charges each invoice once, and invoices do not wait for each other", async (t) => {
    const { api, partner, database } = await start(t, "hono.ts");
    const clicks = times(5, () => api.post("/invoices/41/pay"));
    const paused = await partner.call(0);
    partner.onCall = ({ answer }) => answer();
    assert.equal((await api.post("/invoices/42/pay")).body, "paid");
    paused.answer();
    const answers = (await clicks).map(({ body }) => body);
    assert.deepEqual(answers.sort(), [...Array(4).fill("already paid"), "paid"]);
    assert.deepEqual(
      partner.calls.map(({ body }) => body),
      ["41", "42"],
    );
    assert.equal((await api.post("/invoices/43/pay")).status, 404);
    assert.equal((await api.post("/invoices/%0A/pay")).status, 400);

    await database.exec("DELETE FROM payments; UPDATE invoices SET paid = 0");
    await t.test("only the partner's 402 is a declined card", async () => {
      for (const [theirs, ours] of [
        [402, 402],
        [500, 502],
        [503, 502],
        [429, 502],
      ]) {
        partner.onCall = ({ answer }) => answer("", theirs);
        const { status, body } = await api.post("/invoices/41/pay");
        assert.deepEqual([status, /declined/.test(body)], [ours, theirs === 402]);
      }
      assert.equal(await database.prepare("SELECT SUM(paid) AS n FROM invoices").first("n"), 0);
    });

    await t.test("a holder whose lock vanished records no second payment", async () => {
      Object.assign(partner, { onCall: undefined, calls: [] });
      const stale = api.post("/invoices/41/pay");
      await partner.call(0);
      await new Api(redis.url, redis.token).post("/", ["FLUSHALL"]);
      const current = api.post("/invoices/41/pay");
      await partner.call(1);
      for (const { answer, headers } of partner.calls) {
        assert.equal(headers["idempotency-key"], "invoice-41");
        answer();
      }
      assert.deepEqual([(await stale).status, (await current).body], [503, "paid"]);
      assert.equal(await database.prepare("SELECT COUNT(*) AS n FROM payments").first("n"), 1);
    });
  });

  test("the fenced write refuses a holder whose lock vanished with Redis's data", async (t) => {
    const { api, partner, database } = await start(t, "fenced-write.ts");
    const stale = api.post("/");
    await partner.call(0);
    await new Api(redis.url, redis.token).post("/", ["FLUSHALL"]);
    const current = api.post("/");
    await partner.call(1);

    // Both have read, and the stale holder writes first: a check on writes alone would let it.
    partner.calls[0].answer('{ "percent": 50 }');
    assert.equal((await stale).status, 409);
    partner.calls[1].answer('{ "percent": 10 }');
    assert.deepEqual((await current).body, { balance: 11_000 });

    partner.onCall = ({ answer }) => answer('{ "percent": 0 }', 500);
    assert.equal((await api.post("/")).status, 500);
    assert.equal(await database.prepare("SELECT cents FROM savings").first("cents"), 11_000);
  });
});
