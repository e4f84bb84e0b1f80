// Databases that answer, and cannot take a write.
import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { expectProblem, expectStatus } from "../api/helpers.js";
import { times } from "../support/index.ts";
import { admin, d1, worker } from "./rig.js";

const { api } = worker;

let aheadMs = 0;
const health = () => api.request("GET", "/health", undefined, { "x-clock-ahead-ms": `${aheadMs}` });
/** The next call finds the verdicts of the trial writes too old. */
const passHalfAMinute = () => (aheadMs += 30_000);

/** D1 has the deployment's own data. The servers are only the sandboxes'. */
async function expectFailing(database, message) {
  const { status, body } = await health();
  if (database === "d1") assert.equal(status, 503, message);
  else assert.equal(body.checks[database], "failing", message);
}

const expectHealthy = async () => assert.equal((await expectStatus(200, health())).status, "ok");

const LIST_TABLES = {
  d1: "SELECT name FROM sqlite_schema WHERE type = 'table'",
  postgres: "SELECT tablename AS name FROM pg_tables WHERE schemaname = 'public'",
  mysql: `SELECT table_name AS name FROM information_schema.tables WHERE table_schema = DATABASE()`,
};

const READ_ONLY = {
  d1: (on) => `PRAGMA query_only = ${on}`,
  postgres: (on) => `ALTER DATABASE fencepost SET default_transaction_read_only = ${on}`,
  mysql: (on) => `SET GLOBAL super_read_only = ${on}, GLOBAL read_only = ${on}`,
};

for (const [database, listTables] of Object.entries(LIST_TABLES)) {
  const query = (sql) => admin[database].query(sql);

  describe(`/health fails when ${database}`, () => {
    test("is read-only", async () => {
      await query(READ_ONLY[database](true));
      passHalfAMinute();
      await expectFailing(database).finally(() => query(READ_ONLY[database](false)));
      passHalfAMinute();
      await expectHealthy();
    });

    test("lacks any one table", async () => {
      const tables = (await query(listTables)).map(({ name }) => name);
      assert.ok(tables.includes("orders"));
      for (const table of tables.filter((name) => name !== "fencepost_migrations")) {
        await query(`ALTER TABLE ${table} RENAME TO absent`);
        await expectFailing(database, table).finally(() =>
          query(`ALTER TABLE absent RENAME TO ${table}`),
        );
      }
    });
  });

  test(`/health leaves no row in ${database}`, async () => {
    const count = () => query("SELECT COUNT(*) AS count FROM holds");
    const before = await count();
    passHalfAMinute();
    await expectHealthy();
    assert.deepEqual(await count(), before);
  });
}

test("/health writes once in half a minute, however many ask at once or in turn", async () => {
  const changes = async () => (await d1.query("SELECT total_changes() AS count"))[0].count;
  const before = await changes();
  passHalfAMinute();
  await times(5, expectHealthy);
  await expectHealthy();
  assert.equal((await changes()) - before, 2);
});

test("a D1 that is full fails /health, and its writes are unavailable with the cause", async (t) => {
  await d1.query("VACUUM");
  // SQLite raises a limit that is too low to the size that the database has.
  await d1.query("PRAGMA max_page_count = 1");
  t.after(() => d1.query("PRAGMA max_page_count = 1000000"));
  passHalfAMinute();
  await expectFailing("d1");
  const items = Array.from({ length: 200 }, (_, index) => ({ sku: `sku-${index}`, quantity: 1 }));
  await expectProblem(
    503,
    "unavailable",
    api.post("/v1/imports/stock", { items }),
    /maximum DB size/,
  );
});

for (const cause of [
  "Exceeded maximum DB size",
  "Your account has exceeded D1's free tier daily row write limit.",
  "Currently processing a long-running export.",
]) {
  test(`D1's "${cause}" is unavailable, with the cause`, async (t) => {
    d1.writeError = cause;
    t.after(() => (d1.writeError = undefined));
    const write = api.put("/v1/stock/tea", { quantity: 1 });
    await expectProblem(503, "unavailable", write, new RegExp(cause));
    passHalfAMinute();
    await expectFailing("d1");
  });
}
