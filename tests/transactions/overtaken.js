// A holder is paused at each step in turn, and loses its lock. The next holder reads. The first
// then wakes and runs to its end, and only after that does the second write.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { describe, test } from "node:test";

import { Api, TcpProxy, times, until } from "../support/index.ts";
import { Locks, orms, redis, rigs } from "./rigs.js";

const SHORT_LEASE_MS = 1_000;
const LONG_LEASE_MS = 60_000;
const COMMIT = /[^a-z ]commit(\0|$)/i;
/** It comes by chance, so it is no step of its own. */
const SWEEP = /DELETE FROM fencepost_fences/;

/** `work` gives whether it wrote. `verify` gets those who were told that they had. */
const CASES = {
  "no increment is lost": {
    async work({ read, write, id }) {
      const [{ balance }] = await read(`SELECT balance FROM accounts WHERE id = ${id}`);
      await write(`UPDATE accounts SET balance = ${balance + 1} WHERE id = ${id}`);
      return true;
    },
    verify: ({ balance, writers }) => assert.equal(balance, writers.length),
  },
  "a seat with no row to stamp is booked once": {
    async work({ read, write, id, who }) {
      const isFree = (await read(`SELECT who FROM entries WHERE account = ${id}`)).length === 0;
      if (isFree) await write(`INSERT INTO entries VALUES (${id}, '${who}', 0)`);
      return isFree;
    },
    verify({ entries, writers }) {
      assert.equal(entries.length, 1);
      assert.deepEqual(writers, [entries[0].who]);
    },
  },
  "the ledger agrees with the balance": {
    async work({ read, write, id, who }) {
      const [{ balance }] = await read(`SELECT balance FROM accounts WHERE id = ${id}`);
      await write(`UPDATE accounts SET balance = ${balance - 100} WHERE id = ${id}`);
      await write(`INSERT INTO entries VALUES (${id}, '${who}', -100)`);
      return true;
    },
    verify({ balance, entries, writers }) {
      assert.equal(balance, -100 * entries.length);
      assert.deepEqual(entries.map(({ who }) => who).sort(), writers);
    },
  },
};

/** A client whose requests can be counted and held back. Over TCP, that is done on the wire. */
class Pausable {
  requests = [];
  #proxy;
  #gate;

  static async connect(t, rig) {
    const it = new Pausable();
    if (rig.isOpen) {
      it.#proxy = await TcpProxy.start(rig.url);
      it.client = await rig.client(t, it.#proxy.url);
      t.after(() => it.#proxy.stop());
      it.#proxy.onRequest = (bytes) => it.#note(bytes.toString("latin1"));
    } else {
      it.client = it.#wrap(await rig.client(t), rig.sends);
    }
    return it;
  }

  get connections() {
    return this.#proxy?.connectionsAccepted;
  }

  /** Holds back the request with this index or, one past the last, the reply to the last. */
  pause(step, steps) {
    const [direction, count] = step < steps ? ["requests", step + 1] : ["replies", steps];
    this.requests = [];
    const isDue = () => this.requests.length === count;
    if (this.#proxy) return this.#proxy.hold(direction, isDue);
    const [reached, released] = [Promise.withResolvers(), Promise.withResolvers()];
    this.#gate = (now) => {
      if (now !== direction || !isDue()) return undefined;
      this.#gate = undefined;
      reached.resolve();
      return released.promise;
    };
    return { reached: reached.promise, release: released.resolve };
  }

  #note(request) {
    if (!SWEEP.test(request)) this.requests.push(request);
  }

  #wrap(client, sends) {
    const send = async (statements, ...rest) => {
      // A statement that comes alone after the stamp is the sweep.
      if (statements.length === 1 && this.requests.length === 1) {
        return client[sends](statements, ...rest);
      }
      this.#note("a batch");
      await this.#gate?.("requests");
      const reply = await client[sends](statements, ...rest);
      await this.#gate?.("replies");
      return reply;
    };
    const member = (key) => client[key]?.bind?.(client) ?? client[key];
    return new Proxy(() => {}, {
      has: (_, key) => client[key] !== undefined,
      get: (_, key) => (key === sends ? send : key === "then" ? undefined : member(key)),
    });
  }
}

/** Runs a case on a client. `afterRead` may hold it between its read and its write. */
function runner(rig, { work }, id, who, afterRead) {
  return (locks, client, leaseMs) =>
    rig.transaction(locks, `account:${id}`, client, { leaseMs }, (tx) => {
      const write = (text) => rig.write(tx, text, client);
      const read = async (text) => {
        const rows = await rig.read(tx, text, client);
        await afterRead?.();
        return rows;
      };
      return work({ read, write, id, who });
    });
}

/** Gives whether the holder reached its step. */
async function overtake({ rig, kase, isWiped, holder, rival, step, steps }) {
  const [id, prefix] = [await rig.account(), `${randomUUID()}:`];
  const store = { url: redis.url, token: redis.token, prefix };
  // Once it has reached its step, the holder says nothing to the lock's store either.
  let silence;
  const paused = Locks.redis({
    ...store,
    fetch: async (...call) => (await silence, fetch(...call)),
  });

  const pause = holder.pause(step, steps);
  const leaseMs = isWiped ? LONG_LEASE_MS : SHORT_LEASE_MS;
  const first = runner(rig, kase, id, "first")(paused, holder.client, leaseMs).catch((it) => it);
  const early = await Promise.race([pause.reached, first]);
  if (early !== undefined) {
    // On a busy machine, a short lease can run out before the step.
    pause.release();
    assert.equal(early.code, isWiped ? undefined : "lost", early);
    return false;
  }
  const awake = Promise.withResolvers();
  silence = awake.promise;
  const isChecked = step < steps && COMMIT.test(holder.requests.at(-1));
  const delivered = holder.requests.slice(0, step);
  const hasCommitted = rig.isOpen ? delivered.some((it) => COMMIT.test(it)) : step === steps;
  if (isWiped) {
    const api = new Api(redis.url, redis.token);
    const { result: keys } = (await api.post("/", ["KEYS", `${prefix}*`])).body;
    assert.ok((await api.post("/", ["DEL", ...keys])).body.result > 0);
  }

  const hasRead = Promise.withResolvers();
  const afterRead = () => (hasRead.resolve(), first);
  rival.requests = [];
  const run = runner(rig, kase, id, "second", afterRead);
  const second = run(Locks.redis(store), rival.client, LONG_LEASE_MS);
  // The check's row lock keeps the next stamp waiting, until the commit or the idle limit.
  const keepsRivalOut = isChecked && (isWiped || rig.lacksIdleLimit);
  // Everywhere else, the next holder gets as far as its read while the first is still paused.
  await Promise.race([
    keepsRivalOut ? until("the next stamp", () => rival.requests.length > 0) : hasRead.promise,
    second,
  ]);
  awake.resolve();
  pause.release();

  const told = { first: await first, second: await second };
  const writers = Object.keys(told).filter((who) => told[who] === true);
  const entries = await rig.observe(`SELECT who FROM entries WHERE account = ${id}`);
  kase.verify({ balance: await rig.balance(id), entries, writers });
  // On a busy machine, the idle limit can strike before the commit that was to be its step.
  if (!isWiped && hasCommitted && told.first.code === "lost") return false;
  assert.equal(
    told.first.code ?? told.first,
    hasCommitted || keepsRivalOut ? true : "lost",
    told.first.stack,
  );
  return true;
}

/** A holder and its rival, which have logged in and prepared their statements: those are no steps. */
function connectPair(t, rig) {
  return times(2, async () => {
    const it = await Pausable.connect(t, rig);
    await rig.transaction(Locks.memory(), randomUUID(), it.client, {}, () => {});
    return it;
  });
}

describe("a holder that is paused at each step in turn", { concurrency: 4 }, () => {
  for (const rig of Object.values({ ...rigs, ...orms })) {
    test(rig.name, async (t) => {
      const pairs = [];
      for (const [title, kase] of Object.entries(CASES).slice(rig.isVariant ? -1 : 0)) {
        const [counted] = (pairs[0] ??= await connectPair(t, rig));
        counted.requests = [];
        await runner(rig, kase, await rig.account(), "alone")(Locks.memory(), counted.client);
        const steps = counted.requests.length;
        assert.ok(steps >= 3, "a stamp, a read and a commit");

        const atStep = async (step, isWiped, tries = 0) => {
          assert.ok(tries < 10, `step ${step} was never reached`);
          const [holder, rival] = (pairs[step] ??= await connectPair(t, rig));
          const connections = holder.connections;
          const isDone = await overtake({ rig, kase, isWiped, holder, rival, step, steps }).catch(
            (error) => assert.fail(`at step ${step} of ${steps}: ${error.stack}`),
          );
          // The idle limit may have ended the holder's connection.
          const isUsable = await rig.query(holder.client, "SELECT 1").catch(() => false);
          if (!isDone || !isUsable || holder.connections !== connections) pairs[step] = undefined;
          if (!isDone) await atStep(step, isWiped, tries + 1);
        };
        // All of them end first, since the next test uses their clients.
        const atEach = (isWiped) => async () => {
          const failures = await times(steps + 1, (at) => atStep(at, isWiped).catch((it) => it));
          assert.ifError(failures.find(Boolean));
        };
        await t.test(`${title}, with the lock store wiped`, atEach(true));
        await t.test(`${title}, past its lease`, atEach(false));
      }
    });
  }
});
