// Prepared statements on PostgreSQL.
import assert from "node:assert/strict";
import { test } from "node:test";

import { migrate } from "../../scripts/lib/migrations.ts";
import { Server, times, until } from "../support/index.ts";
import { connect, newDatabase, serve } from "./rig.js";

// Only a connection itself can see its statements.
const SPY = `CREATE TABLE seen (name TEXT, statement TEXT);
  CREATE FUNCTION spy() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO seen SELECT name, statement FROM pg_prepared_statements; RETURN NULL;
  END $$;
  CREATE TRIGGER spy AFTER INSERT ON movements EXECUTE FUNCTION spy()`;

async function restock(api) {
  for (let quantity = 0; quantity < 10; quantity++) {
    assert.equal((await api.put("/v1/stock/tea", { quantity })).status, 200);
  }
}

test("a busy lane prepares its statements, and renews them", async (t) => {
  const DATABASE = await newDatabase("postgres");
  const [{ api }, client] = await Promise.all([serve(t, { DATABASE }), connect(t, DATABASE)]);
  await client.query(SPY);
  const renewed = "SELECT 1 FROM seen GROUP BY statement HAVING count(DISTINCT name) > 1";
  await until("a second name", () =>
    restock(api).then(async () => (await client.query(renewed))[0]),
  );
});

test("behind a PgBouncer that nobody declared, none is prepared", async (t) => {
  const pool = await Server.start("pgbouncer");
  const DATABASE = pool.url.replace(/\?.*/, "");
  const client = await connect(t, DATABASE);
  t.after(() => pool.stop());
  await migrate(DATABASE);
  await client.query(SPY);
  await times(2, async () => restock((await serve(t, { DATABASE })).api));
  assert.deepEqual(await client.query("SELECT * FROM seen"), []);
});
