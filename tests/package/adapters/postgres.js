// Locks through pg, postgres.js and Neon's HTTP function.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { after, describe, test } from "node:test";

import { createClient } from "@libsql/client";
import { neon, neonConfig } from "@neondatabase/serverless";
import pg from "pg";
import postgres from "postgres";

import { quickLogin, Server, times } from "../../support/index.ts";
import { NeonFront } from "../../support/neon-front.ts";
import { assertMistakes, AWKWARD, networkFaults, serverFaults, storeSuite } from "./suites.js";

const ignore = () => {};

function connectPg(t, connectionString, options) {
  const pool = new pg.Pool({ connectionString, max: 4, ...options }).on("error", ignore);
  t.after(() => pool.end());
  return pool;
}

function connectPostgresJs(t, url, options) {
  const sql = postgres(url, { max: 4, onnotice: ignore, ...options });
  t.after(() => sql.end({ timeout: 0 }));
  return sql;
}

async function run(connectionString, text) {
  const client = new pg.Client({ connectionString });
  await client.connect();
  return await client.query(text).finally(() => client.end());
}

/** A PostgreSQL or a PgBouncer with no tables, and Neon's front before it. */
async function startPostgres(kind) {
  const server = await Server.start(kind);
  // The parameter in PgBouncer's URL is for our own driver.
  const [url] = server.url.split("?");
  if (!server.url.includes("pooled")) await run(url, quickLogin(url));
  const front = await NeonFront.start(url);
  const stop = () => front.stop().then(() => server.stop());
  return { server, url, neonUrl: front.url, stop };
}

const [direct, pooled] = await Promise.all(["postgres", "pgbouncer"].map(startPostgres));
after(() => Promise.all([direct.stop(), pooled.stop()]));

export function postgresTests(Locks) {
  const library = (connect, options) => ({
    connect: (t, url, more) => connect(t, url, { ...options, ...more }),
    locks: Locks.postgres,
    urlOf: (servers) => (connect === connectNeon ? servers.neonUrl : servers.url),
  });
  const connectNeon = (_, url, options) => neon(url, options);
  const libraries = {
    pg: library(connectPg),
    "postgres.js": library(connectPostgresJs),
    Neon: library(connectNeon),
  };
  const garble = () => "garbled";
  const unusual = {
    pg: library(connectPg, { types: { getTypeParser: () => garble }, binary: true }),
    "postgres.js": library(connectPostgresJs, {
      transform: { value: garble, row: garble, column: garble },
      types: { text: { to: 25, from: [20, 25], serialize: garble, parse: garble } },
    }),
    Neon: library(connectNeon, { readOnly: true, isolationLevel: "Serializable" }),
  };

  for (const [name, library] of Object.entries(libraries)) {
    describe(name, { concurrency: 1 }, () => {
      storeSuite(library, library.urlOf(direct), { kind: "postgres" });
      networkFaults(library, library.urlOf(direct));
    });
  }
  // `scripts/prove pgbouncer` puts it in PostgreSQL's place for all the rest too.
  describe("behind PgBouncer", { concurrency: 1 }, () => {
    for (const [name, library] of Object.entries(libraries)) {
      describe(name, () => storeSuite(library, library.urlOf(pooled), { kind: "postgres" }));
    }
  });
  serverFaults("faults of PostgreSQL itself", libraries, async () => {
    const own = await startPostgres("postgres");
    let blocker;
    return {
      ...own,
      // PostgreSQL has a process for each connection, so it is the table that hangs.
      async pause() {
        blocker = new pg.Client({ connectionString: own.url });
        await blocker.connect();
        await blocker.query("BEGIN; LOCK TABLE fencepost_locks");
      },
      resume: () => blocker.end(),
      wipe: () => run(own.url, "DELETE FROM fencepost_locks"),
      restart: () => own.server.restart(),
    };
  });

  /** A database that has no table yet. */
  async function newDatabase(t, ...settings) {
    const name = `of_${randomUUID().slice(0, 8)}`;
    await run(direct.url, `CREATE DATABASE ${name}`);
    for (const setting of settings) await run(direct.url, `ALTER DATABASE ${name} SET ${setting}`);
    const url = direct.url.replace(/\w+$/, name);
    const front = await NeonFront.start(url);
    t.after(() => front.stop());
    return { url, neonUrl: front.url };
  }

  test("racing clients of every kind and setting create the table, and exclude each other", async (t) => {
    const database = await newDatabase(
      t,
      "default_transaction_isolation = serializable",
      "standard_conforming_strings = off",
    );
    // As on Supabase.
    await run(
      database.url,
      "CREATE ROLE anon; ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO anon",
    );
    // postgres.js prints these by default.
    const onnotice = t.mock.fn();
    const kinds = [libraries, unusual].flatMap(Object.values);
    const all = kinds.map((kind) =>
      Locks.postgres(kind.connect(t, kind.urlOf(database), { onnotice })),
    );
    const tries = all.map((locks) => locks.acquire(AWKWARD, { ifAvailable: true, label: AWKWARD }));
    const held = (await Promise.all(tries)).filter(Boolean);
    assert.equal(held.length, 1);
    for (const locks of all) {
      assert.deepEqual(await locks.list({ prefix: "');" }), [AWKWARD]);
      assert.deepEqual(await locks.list({ prefix: "none" }), []);
      assert.equal((await locks.inspect(AWKWARD)).holders[0].label, AWKWARD);
    }
    await held[0].release();
    const { rows } = await run(database.url, "SELECT name FROM fencepost_locks");
    assert.deepEqual(rows, [{ name: AWKWARD }]);
    await assert.rejects(run(database.url, "SET ROLE anon; TABLE fencepost_locks"), /denied/);

    // At the default level they would fail each other, and resends would hide most of that.
    const isReadCommitted = "current_setting('transaction_isolation') = 'read committed'";
    await run(database.url, `ALTER TABLE fencepost_locks ADD CHECK (${isReadCommitted}) NOT VALID`);
    let count = 0;
    const increment = async () => (count = await Promise.resolve(count + 1).then(later));
    await Promise.all(all.map((locks) => times(3, () => locks.request("count", increment))));
    assert.equal(count, 3 * all.length);
    assert.equal(onnotice.mock.callCount(), 0);
  });

  test("Neon's requests are never alike, so no framework answers one from its cache", async (t) => {
    const [name, cache] = [randomUUID(), new Map()];
    const url = `${direct.neonUrl}?application_name=cached`;
    neonConfig.fetchFunction = async (address, init) => {
      if (!init.headers["Neon-Connection-String"].endsWith("cached")) return fetch(address, init);
      if (!cache.has(init.body)) cache.set(init.body, await fetch(address, init));
      return cache.get(init.body).clone();
    };
    t.after(() => (neonConfig.fetchFunction = undefined));
    const locks = Locks.postgres(neon(url));
    await locks.request(name, async () =>
      assert.deepEqual(await locks.list({ prefix: name }), [name]),
    );
    assert.deepEqual(await locks.list({ prefix: name }), []);
    assert.ok(cache.size > 0);
  });

  test("a wrong SQL client, or one that is refused, fails with the cause", async (t) => {
    const password = "s3cret-passw0rd";
    await run(direct.url, "CREATE ROLE guest");
    const { url } = await newDatabase(t, "role = guest");
    const wrong = url.replace(":fencepost@", `:${password}@`);
    const ended = new pg.Pool({ connectionString: wrong });
    await ended.end();
    const closed = createClient({ url: ":memory:" });
    closed.close();
    const take = (client) => Locks.postgres(client).acquire("a");
    const mistakes = [
      [() => Locks.postgres(wrong), "invalid", /pg's Pool/],
      [() => Locks.postgres(new pg.Client(wrong)), "invalid", /part of your transactions/],
      [() => connectPostgresJs(t, url).begin(take), "invalid", /pg's Pool/],
      [() => Locks.postgres(closed), "invalid", /pg's Pool/],
      [() => Locks.libsql(ended), "invalid", /@libsql\/client/],
      [() => take(connectPg(t, wrong)), "unavailable", /authentication failed/],
      [() => take(connectPostgresJs(t, wrong)), "unavailable", /authentication failed/],
      [() => take(connectPg(t, url)), "unavailable", /cannot create fencepost_locks: permission/],
      [
        () => take(neon(async () => wrong.replace("postgres", "redis"))),
        "unavailable",
        /Wrong URL/,
      ],
      [() => take(ended), "unavailable", /after calling end/],
      [() => Locks.libsql(closed).acquire("a"), "unavailable", /client is closed/],
    ];
    await assertMistakes(mistakes, password);
  });
}

function later(value) {
  return new Promise((resolve) => setImmediate(resolve, value));
}
