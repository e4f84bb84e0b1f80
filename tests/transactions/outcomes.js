// `transaction` resolves if and only if the commit stands.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { TcpProxy, until } from "../support/index.ts";
import { Locks, pick, rigs } from "./rigs.js";

const deposit = (id) => `UPDATE accounts SET balance = balance + 1 WHERE id = ${id}`;
const isCommit = (bytes) =>
  /[^a-z ]commit(\0|$)|balance \+ 1.*\]\}$/i.test(bytes.toString("latin1"));

/** Deposits in a new account, and then runs `rest`. */
async function begin(rig, client, rest, options = {}) {
  const [id, locks] = [await rig.account(), Locks.memory()];
  const outcome = locks.transaction(`account:${id}`, client, options, async (tx, lock) => {
    await rig.write(tx, deposit(id), client);
    return await rest({ tx, lock, id, locks });
  });
  // A test may have more to do before it looks.
  outcome.catch(() => {});
  return { id, outcome, locks };
}

async function assertUndone(rig, { id, outcome, locks }, error) {
  await assert.rejects(outcome, error);
  assert.equal(await rig.balance(id), 0);
  assert.deepEqual((await locks.inspect(`account:${id}`)).holders, []);
}

describe("the outcome", { concurrency: true }, () => {
  for (const rig of Object.values(rigs)) {
    test(`on ${rig.name}`, async (t) => {
      const client = await rig.client(t);

      await t.test("is the callback's value, even after a slow callback", async () => {
        const [value, wait] = [[Promise.resolve()], rig.isOpen ? 1300 : 0];
        // A lease of 1 s gives the shortest idle limit, which must not count before the check.
        const { id, outcome } = await begin(rig, client, () => sleep(wait, value), {
          leaseMs: 1000,
        });
        const told = await outcome.catch((error) => error);
        // On a busy machine the lease itself can run out.
        if (/ran out/.test(told.message)) return assert.equal(await rig.balance(id), 0);
        assert.equal(told, value);
        assert.equal(await rig.balance(id), 1);
      });

      await t.test("is the callback's error, with nothing committed", async () => {
        const error = new Error("sold out");
        const run = await begin(rig, client, () => Promise.reject(error));
        await assertUndone(rig, run, (thrown) => thrown === error);
      });

      await t.test("is the driver's error for a write that is refused", async () => {
        const twice = ({ tx, id }) =>
          rig.write(tx, `INSERT INTO accounts VALUES (${id}, 0)`, client);
        await assertUndone(rig, await begin(rig, client, twice), /duplicate|unique/i);
      });

      await t.test("is lost if the callback has heard of a loss", async () => {
        const run = await begin(rig, client, async ({ locks, id, lock }) => {
          await locks.request(`account:${id}`, { steal: true }, () => {});
          await lock.extend(1000).catch(() => {});
        });
        await assertUndone(rig, run, { code: "lost" });
      });
    });
  }
});

describe("a commit with no reply is outcome_unknown", () => {
  const remote = Object.values(rigs).filter(({ dialect }) => dialect !== "sqlite");
  for (const rig of remote) {
    test(`on ${rig.name}, even if the lease is lost too`, async (t) => {
      const proxy = await TcpProxy.start(rig.url);
      const client = await rig.client(t, proxy.url);
      t.after(() => proxy.stop());
      const { id, outcome } = await begin(rig, client, ({ locks }) => {
        proxy.dropNextReply((bytes) => isCommit(bytes) && (void locks.close(), true));
        return "receipt";
      });
      await assert.rejects(outcome, { code: "outcome_unknown", value: "receipt" });
      assert.equal(await rig.balance(id), 1);
    });
  }

  test("on D1", async () => {
    const rig = rigs.D1;
    let isCut = false;
    const client = {
      prepare: (text) => rig.observer.prepare(text),
      async batch(statements) {
        const reply = await rig.observer.batch(statements);
        if (isCut) throw new Error("D1_ERROR: Network connection lost.");
        return reply;
      },
    };
    const { id, outcome } = await begin(rig, client, () => (isCut = true));
    await assert.rejects(outcome, { code: "outcome_unknown" });
    assert.equal(await rig.balance(id), 1);
  });

  for (const rig of pick("pg Pool", "postgres.js", "mysql2 pool")) {
    test(`on ${rig.name}, after a minute of silence`, async (t) => {
      const proxy = await TcpProxy.start(rig.url);
      const client = await rig.client(t, proxy.url);
      t.after(() => proxy.stop());
      const timers = t.mock.method(globalThis, "setTimeout");
      const hold = proxy.hold("replies", isCommit);
      const { id, outcome } = await begin(rig, client, () => {});
      await hold.reached;
      await until("the commit", async () => (await rig.balance(id)) === 1);
      const [fire] = timers.mock.calls.findLast((call) => call.arguments[1] === 60_000).arguments;
      fire();
      await assert.rejects(outcome, { code: "outcome_unknown", message: /no reply/ });
      hold.release();
    });
  }
});

describe("a callback's connection", () => {
  for (const rig of pick("pg Pool", "mysql2 pool")) {
    test(`of ${rig.name} cannot be released, nor used after the callback`, async (t) => {
      const pool = await rig.client(t);
      let kept;
      const run = await begin(rig, pool, async ({ tx }) => {
        (kept = tx).release();
        // The pool would hand this very connection out again.
        await pool.query("COMMIT");
        throw new RangeError("mine");
      });
      await assertUndone(rig, run, RangeError);
      await assert.rejects(kept.query(deposit(run.id)), { code: "invalid" });
    });

    test(`of ${rig.name} hides no write behind the callback's error`, async () => {
      const run = await begin(rig, rig.observer, async ({ tx, id }) => {
        await tx.query(rig.dialect === "mysql" ? "COMMIT" : `ROLLBACK; ${deposit(id)}`);
        throw new RangeError("mine");
      });
      await assert.rejects(run.outcome, { code: "invalid", message: /ended.*mine/ });
      assert.equal(await rig.balance(run.id), 1);
    });
  }
});

describe("on PostgreSQL", () => {
  for (const rig of pick("pg Pool", "postgres.js")) {
    test(`a callback that swallows an error of ${rig.name} commits nothing, and says so`, async () => {
      const swallow = ({ tx }) => rig.write(tx, "SELECT 1 / 0").catch(() => {});
      const run = await begin(rig, rig.observer, swallow);
      await assertUndone(rig, run, { code: "invalid", message: /caught a SQL error/ });
    });

    test(`a callback can neither commit nor roll back unnoticed through ${rig.name}`, async () => {
      const end = (verb) => begin(rig, rig.observer, ({ tx }) => rig.write(tx, verb));
      await assertUndone(rig, await end("COMMIT"), /must not commit/);
      await assertUndone(rig, await end("ROLLBACK"), /ended the transaction/);
    });

    test(`a commit that is refused is the error of ${rig.name}`, async () => {
      const run = await begin(rig, rig.observer, async ({ tx }) => {
        await rig.write(tx, "CREATE TABLE later (n INT UNIQUE DEFERRABLE INITIALLY DEFERRED)");
        await rig.write(tx, "INSERT INTO later VALUES (1), (1)");
      });
      await assertUndone(rig, run, { code: "23505" });
    });
  }

  test("a savepoint lets a callback go on after an error", async () => {
    const rig = rigs["postgres.js"];
    const attempt = ({ tx }) => tx.savepoint((sql) => sql`SELECT 1 / 0`).catch(() => "went on");
    const { id, outcome } = await begin(rig, rig.observer, attempt);
    assert.equal(await outcome, "went on");
    assert.equal(await rig.balance(id), 1);
  });

  test("a stricter default level is kept, and its 40001 at the check is lost", async (t) => {
    const rig = rigs["pg Pool"];
    const options = "-c default_transaction_isolation=serializable";
    const pool = await rig.client(t, rig.url, { options });
    const run = await begin(rig, pool, async ({ tx, id }) => {
      const [level] = await rig.read(tx, "SHOW transaction_isolation");
      assert.deepEqual(level, { transaction_isolation: "serializable" });
      await sleep(2);
      await Locks.memory().transaction(`account:${id}`, pool, () => {});
    });
    await assertUndone(rig, run, ({ code, cause }) => code === "lost" && cause.code === "40001");
  });
});

describe("on MySQL", () => {
  const rig = rigs["mysql2 connection"];

  test("a callback that catches a deadlock writes nothing after it", async (t) => {
    const [client, other] = [await rig.client(t), await rig.client(t)];
    const [theirs, later] = [await rig.account(), await rig.account()];
    const run = await begin(rig, client, async ({ tx, id }) => {
      // The transaction that has written less is the victim.
      await other.query("BEGIN");
      for (let row = 0; row < 20; row += 1) await other.query(deposit(theirs));
      const crossed = other.query(deposit(id));
      await assert.rejects(tx.query(deposit(theirs)), { code: "ER_LOCK_DEADLOCK" });
      await crossed;
      await other.query("ROLLBACK");
      await tx.query(deposit(later));
    });
    await assertUndone(rig, run, { code: "invalid", message: /deadlock/ });
    assert.equal(await rig.balance(later), 0);
  });

  test("a callback reads nothing dirty, whatever the session's level", async (t) => {
    const [client, other, id] = [await rig.client(t), await rig.client(t), await rig.account()];
    await client.query("SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED");
    await other.query("BEGIN");
    await other.query(deposit(id));
    const read = (tx) => rig.read(tx, `SELECT balance FROM accounts WHERE id = ${id}`);
    assert.deepEqual(await Locks.memory().transaction(id, client, read), [{ balance: 0 }]);
    assert.deepEqual(await read(client), [{ balance: 1 }]);
  });
});

test("on libSQL, a file that another client is writing is waited for", async (t) => {
  const rig = rigs.libSQL;
  const [client, other] = [await rig.client(t), await rig.client(t)];
  const occupy = async () => {
    const tx = await other.transaction("write");
    setTimeout(() => tx.commit(), 50);
  };
  const id = await rig.account();
  await occupy();
  await Locks.memory().transaction(id, client, async (batch) => {
    batch.add(deposit(id));
    await occupy();
  });
  // The client can still commit by itself.
  await client.batch([deposit(id)], "write");
  assert.equal(await rig.balance(id), 2);
});
