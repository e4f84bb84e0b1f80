// A client that we were given comes back as it was.
import assert from "node:assert/strict";
import { describe, test } from "node:test";

import mysql from "mysql2";

import { TcpProxy, times, until } from "../support/index.ts";
import { Locks, pick, rigs } from "./rigs.js";

const SETTINGS = {
  postgres:
    "SELECT pg_backend_pid(), current_setting('idle_in_transaction_session_timeout'), " +
    "(SELECT COUNT(*) FROM pg_cursors WHERE name <> ''), txid_current_if_assigned()",
  mysql: "SELECT CONNECTION_ID(), @@autocommit, @@wait_timeout, @fencepost_autocommit",
};
const ONE_CONNECTION = { postgres: { max: 1 }, mysql: { connectionLimit: 1 } };
const pools = pick("pg Pool", "postgres.js", "mysql2 pool");
const singles = pick("pg Client", "mysql2 connection");

describe("the user's client", () => {
  for (const rig of [...pools, ...singles]) {
    test(`${rig.name} keeps its one connection, and its settings`, async (t) => {
      const client = await rig.client(t, rig.url, ONE_CONNECTION[rig.dialect]);
      if (rig.dialect === "mysql") await client.query("SET wait_timeout = 1234");
      const before = await rig.query(client, SETTINGS[rig.dialect]);
      const [locks, id] = [Locks.memory(), await rig.account()];
      const overtake = () => rig.observe(`DELETE FROM fencepost_fences WHERE name = '${id}'`);
      const listeners = new Set();
      for (const work of [() => {}, assert.fail, (tx) => rig.write(tx, "nonsense"), overtake]) {
        const counting = (tx) => (listeners.add(tx.listenerCount?.("error")), work(tx));
        await locks.transaction(id, client, counting).catch(() => {});
        assert.deepEqual(await rig.query(client, SETTINGS[rig.dialect]), before);
      }
      assert.equal(listeners.size, 1);
    });
  }

  for (const rig of pools) {
    test(`${rig.name} serves more transactions than it has connections`, async (t) => {
      const client = await rig.client(t, rig.url, ONE_CONNECTION[rig.dialect]);
      const [locks, ids] = [Locks.memory(), await times(3, () => rig.account())];
      await times(18, (turn) => {
        const pair = [ids[turn % 3], ids[(turn + 1) % 3]];
        return locks.transaction(pair, client, async (tx) => {
          for (const id of pair) {
            const [row] = await rig.read(tx, `SELECT balance FROM accounts WHERE id = ${id}`);
            await rig.write(
              tx,
              `UPDATE accounts SET balance = ${row.balance + 1} WHERE id = ${id}`,
            );
          }
        });
      });
      for (const id of ids) assert.equal(await rig.balance(id), 12);
    });
  }

  for (const rig of [...pools, ...singles]) {
    test(`${rig.name} is cut off under a callback, which keeps the lock to its end`, async (t) => {
      const proxy = await TcpProxy.start(rig.url);
      const client = await rig.client(t, proxy.url, ONE_CONNECTION[rig.dialect]);
      t.after(() => proxy.stop());
      const [locks, id] = [Locks.memory(), await rig.account()];
      let wasHeld;
      const outcome = locks.transaction(id, client, async (tx, lock) => {
        await rig.write(tx, `UPDATE accounts SET balance = 1 WHERE id = ${id}`);
        proxy.cut();
        await until("the cut", () => proxy.connectionsOpen === 0);
        await rig.balance(id);
        wasHeld = lock.held;
      });
      await assert.rejects(outcome, ({ code }) => code !== "outcome_unknown");
      assert.equal(wasHeld, true);
      assert.equal(await rig.balance(id), 0);
      if (pools.includes(rig)) assert.equal(await locks.transaction(id, client, () => 1), 1);
    });
  }

  for (const rig of singles) {
    test(`${rig.name} is refused while it is in a transaction, which goes on`, async (t) => {
      const [client, locks, id] = [await rig.client(t), Locks.memory(), await rig.account()];
      const refusal = { code: "invalid", message: /give a pool/ };
      await client.query("BEGIN");
      await client.query(`UPDATE accounts SET balance = 1 WHERE id = ${id}`);
      await assert.rejects(locks.transaction("a", client, assert.fail), refusal);
      assert.equal(await rig.balance(id), 0);
      await client.query("COMMIT");
      assert.equal(await rig.balance(id), 1);

      const first = locks.transaction("a", client, () => assert.rejects(second, refusal));
      const second = locks.transaction("b", client, assert.fail);
      second.catch(() => {});
      await first;
    });
  }

  for (const rig of pick("pg Pool", "postgres.js", "Neon", "libSQL")) {
    test(`${rig.name} keeps the locks too`, async (t) => {
      const client = await rig.client(t, rig.url, ONE_CONNECTION[rig.dialect]);
      const locks = rig.dialect === "sqlite" ? Locks.libsql(client) : Locks.postgres(client);
      const id = await rig.account();
      await times(3, () =>
        locks.transaction(id, client, async (tx) => {
          const [row] = await rig.read(tx, `SELECT balance FROM accounts WHERE id = ${id}`, client);
          const update = `UPDATE accounts SET balance = ${row.balance + 1} WHERE id = ${id}`;
          await rig.write(tx, update, client);
        }),
      );
      assert.equal(await rig.balance(id), 3);
    });
  }

  test("a client that is checked out of a pool is not released", async (t) => {
    const pool = await rigs["pg Pool"].client(t);
    const client = await pool.connect();
    try {
      const backend = await Locks.memory().transaction("a", client, (tx) => tx.processID);
      assert.deepEqual([backend > 0, backend, pool.idleCount], [true, client.processID, 0]);
    } finally {
      client.release();
    }
  });

  test("mysql2 with autocommit off commits the stamp, and keeps it off", async (t) => {
    const rig = rigs["mysql2 connection"];
    const [client, id] = [await rig.client(t), await rig.account()];
    await client.query("SET autocommit = 0");
    const stamps = () => rig.observe(`SELECT 1 FROM fencepost_fences WHERE name = '${id}'`);
    assert.equal((await Locks.memory().transaction(id, client, stamps)).length, 1);
    assert.deepEqual(await rig.query(client, "SELECT @@autocommit AS it"), [{ it: 0 }]);
  });

  test("mysql2's callback API gives the callback a connection of its promise API", async (t) => {
    const pool = mysql.createPool({ uri: rigs["mysql2 pool"].url, allowPublicKeyRetrieval: true });
    t.after(() => pool.promise().end());
    const [rows] = await Locks.memory().transaction("a", pool, (tx) => tx.query("SELECT 1 AS it"));
    assert.deepEqual(rows, [{ it: 1 }]);
  });
});
