// The table, and the statements on it.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { describe, test } from "node:test";

import { neonConfig } from "@neondatabase/serverless";

import { times, until } from "../support/index.ts";
import { databases, Locks, pick, redis, rigs } from "./rigs.js";

const DAY_MS = 86_400_000;
const REFUSED = /fencepost_lease/;

const run = (rig, { sql, params }, client = rig.observer) => rig.query(client, sql, params);

/** The statements of a new holder of `names`, whose fence is `ageMs` old. */
async function fencing(rig, names, ageMs = 0, nowMs = Date.now()) {
  return await Locks.memory().request(names, (lock) => {
    const fence = String((nowMs - ageMs) * 1000);
    const aged = ({ sql, params }) => ({
      sql,
      params: params.map((param) => (param === String(lock.fence) ? fence : param)),
    });
    const { stamp, check, sweep } = lock.fencing(rig.dialect);
    return { stamp: aged(stamp), check: aged(check), sweep };
  });
}

async function stamped(rig, ...holder) {
  const statements = await fencing(rig, ...holder);
  await run(rig, statements.stamp);
  return statements;
}

const count = async (rig, name) =>
  (await rig.observe(`SELECT 1 AS one FROM fencepost_fences WHERE name = '${name}'`)).length;
const age = (rig, name, ms) =>
  rig.observe(`UPDATE fencepost_fences SET stamped_at = stamped_at - ${ms} WHERE name = '${name}'`);

for (const rig of databases) {
  describe(`the fences on ${rig.name}`, () => {
    test("a check fails without a stamp, and a late stamp lowers nothing", async () => {
      const name = randomUUID();
      const late = await fencing(rig, name, 1000);
      await assert.rejects(run(rig, late.check), REFUSED);
      const current = await stamped(rig, name);
      await run(rig, late.stamp);
      await assert.rejects(run(rig, late.check), REFUSED);
      await run(rig, current.stamp);
      await run(rig, current.check);
    });

    test("of two holders with the same fence, one passes", async () => {
      const holder = [randomUUID(), 0, Date.now()];
      const [first, second] = [await stamped(rig, ...holder), await stamped(rig, ...holder)];
      await assert.rejects(run(rig, first.check), REFUSED);
      await run(rig, second.check);
    });

    test("the loss of any one of 1,000 names fails the check", async () => {
      const names = Array.from({ length: 1000 }, () => randomUUID().padEnd(200, "."));
      const all = await stamped(rig, names, 1000);
      await run(rig, all.check);
      await stamped(rig, names.toSorted()[500]);
      await assert.rejects(run(rig, all.check), REFUSED);
    });

    test("names stay text, and stay apart", async () => {
      const id = randomUUID();
      const odd = ["a", "A", "a ", "á", "'); --", "\\'", '"]', "? $1", "🔒", "🔑", "é".repeat(494)];
      const holders = [];
      for (const name of odd) holders.push(await stamped(rig, id + name));
      for (const { check } of holders) await run(rig, check);
    });

    test("a part that is re-entered shares the whole lock's stamp", async () => {
      const names = [randomUUID(), randomUUID()].sort();
      await Locks.memory().request(names, async (lock) => {
        await run(rig, lock.fencing(rig.dialect).stamp);
        await lock.reenter(names[1], (part) => run(rig, part.fencing(rig.dialect).stamp));
        await run(rig, lock.fencing(rig.dialect).check);
      });
    });

    test("transactions sweep old rows, and a stamp as old cannot bring one back", async (t) => {
      const [name, kept, client] = [randomUUID(), randomUUID(), await rig.client(t)];
      const old = await fencing(rig, name, 40 * DAY_MS);
      await stamped(rig, name);
      await stamped(rig, kept, 29 * DAY_MS);
      await age(rig, kept, 29 * DAY_MS);
      await age(rig, name, 32 * DAY_MS);
      await rig.observe(
        `UPDATE fencepost_fences SET fence = stamped_at * 1000 WHERE name = '${name}'`,
      );
      const many = Array.from({ length: 16 }, () => randomUUID());
      await until("the sweep", async () => {
        await Locks.memory().transaction(many, client, () => {});
        return (await count(rig, name)) === 0;
      });
      assert.equal(await count(rig, kept), 1);
      await run(rig, old.stamp);
      await assert.rejects(run(rig, old.check), REFUSED);
    });

    test("a leader of many months keeps its row for as long as it stamps", async () => {
      const name = randomUUID();
      const leader = await stamped(rig, name, 90 * DAY_MS);
      await rig.observe(`UPDATE fencepost_fences SET fence = 1 WHERE name = '${name}'`);
      await age(rig, name, 32 * DAY_MS);
      await run(rig, leader.stamp);
      await run(rig, leader.sweep);
      await run(rig, leader.check);
    });
  });
}

describe("the table", () => {
  for (const rig of Object.values(rigs)) {
    test(`is made by racing clients of ${rig.name}`, async (t) => {
      const log = t.mock.method(console, "log");
      const clients = await times(6, () => rig.client(t));
      await Promise.all(clients.map((client) => rig.query(client, "SELECT 1")));
      for (let round = 0; round < 2; round += 1) {
        await rig.observe("DROP TABLE fencepost_fences");
        const done = clients.map((it) => Locks.memory().transaction(randomUUID(), it, () => 1));
        assert.deepEqual(await Promise.all(done), Array(6).fill(1));
      }
      assert.equal(log.mock.callCount(), 0);
    });
  }

  test("is closed to Supabase's public roles, and a role that cannot make it is told how", async (t) => {
    const rig = rigs["pg Client"];
    const [admin, limited] = await times(2, () => rig.client(t));
    await admin.query(`CREATE ROLE anon; CREATE ROLE authenticated; CREATE SCHEMA open;
      GRANT USAGE ON SCHEMA open TO anon;
      ALTER DEFAULT PRIVILEGES IN SCHEMA open GRANT ALL ON TABLES TO anon, authenticated;
      SET search_path = open; CREATE TABLE other ()`);
    await limited.query("SET ROLE anon; SET search_path = open");
    await assert.rejects(Locks.memory().transaction("a", limited, assert.fail), {
      code: "unavailable",
      message: /Locks\.schema.*permission denied/,
    });
    await Locks.memory().transaction("a", admin, () => {});
    const { rows } = await admin.query(`SELECT DISTINCT table_name AS name
      FROM information_schema.table_privileges WHERE grantee IN ('anon', 'authenticated')`);
    assert.deepEqual(rows, [{ name: "other" }]);
  });

  test("is checked on MySQL in any sql_mode and character set", async (t) => {
    const rig = rigs["mysql2 connection"];
    const client = await rig.client(t, rig.url, { charset: "latin1" });
    for (const mode of ["", "NO_BACKSLASH_ESCAPES,ANSI", "TRADITIONAL"]) {
      await client.query(`SET sql_mode = '${mode}'`);
      const name = `${randomUUID()}'\\🔒`;
      const late = await fencing(rig, name, 1000);
      await assert.rejects(run(rig, late.check, client), REFUSED);
      await run(rig, late.stamp, client);
      await run(rig, late.check, client);
      await stamped(rig, name);
      await assert.rejects(run(rig, late.check, client), REFUSED);
    }
  });
});

describe("a batch's reads", () => {
  test("get past a cache of requests", async (t) => {
    const [rig, cache] = [rigs.Neon, new Map()];
    const id = await rig.account();
    neonConfig.fetchFunction = async (url, init) => {
      if (!cache.has(init.body)) cache.set(init.body, await fetch(url, init));
      return cache.get(init.body).clone();
    };
    t.after(() => (neonConfig.fetchFunction = undefined));
    const sql = await rig.client(t, rig.url, { fullResults: true, readOnly: true });
    for (let turn = 0; turn < 3; turn += 1) {
      await Locks.memory().transaction(`account:${id}`, sql, async (batch) => {
        const [{ balance }] = await batch.read(sql`SELECT balance FROM accounts WHERE id = ${id}`);
        batch.add(sql`UPDATE accounts SET balance = ${balance + 1} WHERE id = ${id}`);
      });
    }
    assert.equal(await rig.balance(id), 3);
  });

  for (const rig of pick("Neon", "D1", "libSQL")) {
    test(`are refused on ${rig.name} once a later holder has stamped`, async (t) => {
      const [name, client] = [randomUUID(), await rig.client(t)];
      const late = Locks.memory().transaction(name, client, async (batch) => {
        await stamped(rig, name, -1000);
        await rig.read(batch, "SELECT 1", client);
        assert.fail("it read");
      });
      await assert.rejects(late, { code: "lost" });
    });
  }
});

describe("what cannot be fenced is refused", () => {
  const { observer } = rigs.libSQL;

  test("a store without fences", async () => {
    const nodes = ["a", "b", "c"].map((node) => ({
      url: `http://${node}.invalid`,
      token: redis.token,
      // One Redis stands for three, with keys of its own for each.
      fetch: (url, init) =>
        fetch(url.replace(`http://${node}.invalid`, redis.url), {
          ...init,
          body: init.body.replaceAll("unfenced", `unfenced-${node}`),
        }),
    }));
    const locks = Locks.redlock(nodes, { prefix: "unfenced:" });
    const refusal = { code: "unsupported", message: /Redlock/ };
    await assert.rejects(locks.transaction("a", observer, assert.fail), refusal);
    await locks.request("a", { waitMs: 0 }, (lock) =>
      assert.throws(() => lock.fencing("sqlite"), refusal),
    );
  });

  test("a lock that is shared, released or busy", async () => {
    const locks = Locks.memory();
    const refusal = { code: "invalid", message: /exclusive/ };
    for (const options of [{ mode: "shared" }, { permits: 2 }]) {
      await assert.rejects(locks.transaction("a", observer, options, assert.fail), refusal);
      await locks.request("a", options, (it) => assert.throws(() => it.fencing("mysql"), refusal));
    }
    const lock = await locks.acquire("a");
    const busy = locks.transaction("a", observer, { ifAvailable: true }, assert.fail);
    await assert.rejects(busy, { code: "busy" });
    await lock.release();
    assert.throws(() => lock.fencing("mysql"), { code: "lost" });
  });

  test("a dialect, a database or a statement that is none", async () => {
    for (const dialect of ["pg", undefined]) {
      assert.throws(() => Locks.schema(dialect), /must be "postgres" or "mysql" or "sqlite"/);
    }
    const locks = Locks.memory();
    for (const database of [undefined, "postgres://", {}, { waitMs: 1 }]) {
      await assert.rejects(locks.transaction("a", database, assert.fail), /must be a client of/);
    }
    const running = (batch) => batch.add(observer.execute("SELECT 1"));
    await assert.rejects(locks.transaction("a", observer, running), /before it has been run/);
    const ended = await locks.transaction("a", observer, (batch) => batch);
    assert.throws(() => ended.add("SELECT 1"), /after its callback had ended/);
  });
});
