// `fencepost migrate`, against what hosted databases put in its way.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { chownSync, statSync } from "node:fs";
import { test } from "node:test";
import { promisify } from "node:util";

import { connectToPostgres } from "../../scripts/lib/connections.ts";
import { migrate, readMigrations } from "../../scripts/lib/migrations.ts";
import { Server, until } from "../support/index.ts";
import { admin, backends, connect, emptyDatabase, refusal, serve, SERVERS } from "./rig.js";

test("no comment of a SQLite migration has a quote or a semicolon, for remote D1 to split on", () => {
  for (const { name, sql } of readMigrations("sqlite")) {
    for (const comment of sql.match(/--.*/g) ?? []) {
      assert.doesNotMatch(comment.replaceAll(/`[^`]*`/g, ""), /['"`;]/, name);
    }
  }
});

test("behind PgBouncer, migrations at once apply each file once and leave no lock", async (t) => {
  const pool = await Server.start("pgbouncer");
  const client = await connectToPostgres(pool.url);
  t.after(() => client.end().then(() => pool.stop()));
  const applied = await Promise.all([migrate(pool.url), migrate(pool.url), migrate(pool.url)]);
  assert.deepEqual(
    applied.flat(),
    readMigrations("postgres").map(({ name }) => name),
  );
  assert.deepEqual(await client.query("SELECT pid FROM pg_locks WHERE locktype = 'advisory'"), []);
});

test("Supabase's public roles can touch none of our tables, new or old, and keep their own", async (t) => {
  await admin.postgres.query("CREATE ROLE anon; CREATE ROLE authenticated");
  const url = await emptyDatabase("postgres");
  const client = await connect(t, url);
  await client.query(`ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO anon, authenticated;
    CREATE TABLE todos (title TEXT)`);
  const open = () =>
    client.query(`SELECT DISTINCT table_name FROM information_schema.role_table_grants
      WHERE grantee IN ('anon', 'authenticated')`);

  await migrate(url);
  assert.deepEqual(await open(), [{ table_name: "todos" }]);
  await client.query("GRANT ALL ON ALL TABLES IN SCHEMA public TO anon");
  assert.deepEqual(await migrate(url), []);
  assert.deepEqual(await open(), [{ table_name: "todos" }]);
});

for (const kind of ["sqlite", ...SERVERS]) {
  test(`on ${kind}, migrations at once apply each file once, and leave the locks to a server`, async (t) => {
    const url = await emptyDatabase(kind);
    const applied = await Promise.all([migrate(url), migrate(url), migrate(url)]);
    assert.deepEqual(
      applied.flat(),
      readMigrations(kind).map(({ name }) => name),
    );
    const { api } = await serve(t, { DATABASE: url });
    assert.equal((await api.post("/v1/locks/job/acquire", {})).status, 200);
  });
}

test("on mysql, a migration that was cut short lets no write in, and can be run again", async (t) => {
  const url = await emptyDatabase("mysql");
  const client = await connect(t, url);
  const [released, cut, ...later] = readMigrations("mysql");
  await client.query(
    `${released.sql}${cut.sql}
    CREATE TABLE fencepost_migrations (name VARCHAR(200) PRIMARY KEY);
    INSERT INTO fencepost_migrations VALUES ('${released.name}')`,
  );
  for (const column of ["decided_at", "last_decided_at"]) {
    await assert.rejects(client.query(`SELECT ${column} FROM key_versions`), /Unknown column/);
  }
  const names = [cut, ...later].map(({ name }) => name);
  assert.deepEqual(await migrate(url), names);
  await client.query(`DELETE FROM fencepost_migrations WHERE name = '${names.at(-1)}'`);
  assert.deepEqual(await migrate(url), names.slice(-1));
});

for (const kind of SERVERS) {
  test(`on ${kind} as 0.1.0 left it, the locks stay with the Worker until they are moved`, async (t) => {
    const url = await emptyDatabase(kind);
    const client = await connect(t, url);
    const [released] = readMigrations(kind);
    await client.query(
      `${released.sql};
      CREATE TABLE fencepost_migrations (name VARCHAR(200) PRIMARY KEY);
      INSERT INTO fencepost_migrations VALUES ('${released.name}')`.replace(/;\s*;/, ";"),
    );
    assert.match(await refusal({ DATABASE: url }), /lacks 0002.*run `fencepost migrate`/);

    await migrate(url);
    const before = await serve(t, { DATABASE: url });
    const { status, body } = await before.api.post("/v1/locks/job/acquire", {});
    assert.deepEqual([status, body.code], [503, "unavailable"]);
    // Here the Worker's locks would all look free.
    for (const look of [
      before.api.get("/v1/locks/job"),
      before.api.request("DELETE", "/v1/locks/job"),
      before.api.post("/v1/locks/names", { prefix: "" }),
    ]) {
      assert.match((await look).body.detail, /a Worker on this database keeps its locks/);
    }
    assert.equal((await before.api.put("/v1/stock/tea", { quantity: 1 })).status, 200);

    await client.query("DELETE FROM key_versions WHERE tenant = '' AND name = 'locks'");
    assert.deepEqual(await migrate(url), []);
    const after = await serve(t, { DATABASE: url });
    assert.equal((await after.api.post("/v1/locks/job/acquire", {})).status, 200);
  });

  test(`on ${kind}, a migration that fails is named, and not recorded`, async (t) => {
    const url = await emptyDatabase(kind);
    const client = await connect(t, url);
    await client.query("CREATE TABLE key_versions (theirs INT)");
    await assert.rejects(migrate(url), /0001_tables.sql failed: .*key_versions.* already exists/);
    await client.query("DROP TABLE key_versions");
    assert.equal((await migrate(url)).length, readMigrations(kind).length);
  });

  test(`${kind} with a private authority is trusted through sslrootcert alone`, async (t) => {
    const certificate = await installCertificate(kind);
    const url = `${backends[kind].url.replace("127.0.0.1", "localhost")}?sslmode=require`;
    const refused = () =>
      migrate(url).catch(({ stderr }) => /invalid peer certificate/.test(stderr));
    await until("the certificate to be refused", async () => (await refused()) === true);
    const trusting = `${url}&sslrootcert=${certificate}`;
    assert.deepEqual(await migrate(trusting), []);
    const { api } = await serve(t, { DATABASE: trusting });
    assert.equal((await api.put("/v1/stock/sealed", { quantity: 1 })).status, 200);
  });
}

/** Gives the running server a self-signed certificate for localhost, and gives its path. */
async function installCertificate(kind) {
  const query = (sql) => admin[kind].query(sql);
  const [row] = await query(kind === "mysql" ? "SELECT @@datadir" : "SHOW data_directory");
  const [directory] = Object.values(row);
  const [certificate, key] = ["crt", "key"].map((ending) => `${directory}/test.${ending}`);
  await promisify(execFile)("openssl", [
    ..."req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes".split(" "),
    ...["-addext", "subjectAltName=DNS:localhost", "-addext", "basicConstraints=CA:FALSE"],
    ...["-subj", "/CN=localhost", "-out", certificate, "-keyout", key],
  ]);
  // PostgreSQL may run as another user, and wants a key of its own.
  chownSync(key, statSync(directory).uid, -1);
  const statements = {
    mysql: [
      `SET GLOBAL ssl_ca = '${certificate}', GLOBAL ssl_cert = '${certificate}', GLOBAL ssl_key = '${key}'`,
      "ALTER INSTANCE RELOAD TLS",
    ],
    postgres: [
      `ALTER SYSTEM SET ssl_cert_file = '${certificate}'`,
      `ALTER SYSTEM SET ssl_key_file = '${key}'`,
      "ALTER SYSTEM SET ssl = on",
      "SELECT pg_reload_conf()",
    ],
  };
  for (const sql of statements[kind]) await query(sql);
  return certificate;
}
