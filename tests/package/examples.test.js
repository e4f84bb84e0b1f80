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
  test("a cron run that finds the last one still going sends nothing", async (t) => {
    const { api, partner } = await start(t, "cron.ts");
    const run = async () => assert.equal((await api.get("/cdn-cgi/local/scheduled")).status, 200);
    const slow = run();
    const paused = await partner.call(0);
    partner.onCall = ({ answer }) => answer();
    await run();
    assert.equal(partner.calls.length, 1);
    paused.answer();
    await slow;
    await run();
    assert.deepEqual(
      partner.calls.map(({ body }) => body),
      ["41", "42"],
    );
  });

  test("the Hono route charges each invoice once, and invoices do not wait for each other", async (t) => {
    const { api, partner } = await start(t, "hono.ts");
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
  });

  test("the fenced write refuses a holder whose lock vanished with Redis's data", async (t) => {
    const { api, partner, database } = await start(t, "fenced-write.ts");
    const stale = api.post("/");
    await partner.call(0);
    await new Api(redis.url, redis.token).post("/", ["DEL", "fencepost:queue:savings"]);
    const current = api.post("/");
    await partner.call(1);

    // Both have read, and the stale holder writes first: a check on writes alone would let it.
    partner.calls[0].answer('{ "percent": 50 }');
    assert.equal((await stale).status, 409);
    partner.calls[1].answer('{ "percent": 10 }');
    assert.deepEqual((await current).body, { balance: 11_000 });
    assert.equal(await database.prepare("SELECT cents FROM savings").first("cents"), 11_000);
  });
});
