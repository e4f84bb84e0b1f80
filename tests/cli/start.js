// Settings, and the database that they lead to.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { Api, fromRoot, times } from "../support/index.ts";
import {
  admin,
  backends,
  emptyDatabase,
  emptyDirectory,
  newDatabase,
  refusal,
  serve,
  SERVERS,
  TOKEN,
} from "./rig.js";

test("with only a token it sells from a file of its own, and a kill loses no sale", async (t) => {
  const cwd = emptyDirectory();
  const first = await serve(t, {}, { cwd });
  await first.api.put("/v1/stock/mug", { quantity: 30 });
  const sales = await times(50, () => first.api.post("/v1/stock/mug/decrease", { quantity: 1 }));
  assert.equal(sales.filter(({ status }) => status === 200).length, 30);
  assert.match((await first.api.get("/docs")).body, /<html/);
  await first.signal("SIGKILL");
  assert.ok(readdirSync(cwd).includes("fencepost.db-wal"));

  const { api } = await serve(t, {}, { cwd });
  assert.equal((await api.get("/v1/stock/mug")).body.available, 0);
  assert.equal((await api.listAll("/v1/stock/mug/movements")).length, 31);
  assert.equal((await api.get("/health")).body.status, "ok");
});

test("an erased customer is not left in the file's free space", async (t) => {
  const DATABASE = await emptyDatabase("sqlite");
  const { api, signal } = await serve(t, { DATABASE });
  const slot = { resource: "chair", start: "2030-01-01T09:00Z", end: "2030-01-01T10:00Z" };
  const metadata = { note: "private ".repeat(1000) };
  await api.post("/v1/reservations", { ...slot, customer: "private ann", metadata });
  const { body } = await api.post("/v1/erasures", { customer: "private ann" });
  assert.deepEqual(body, { reservations: 1 });
  await signal("SIGTERM");
  assert.ok(!readFileSync(DATABASE).includes("private"));
});

test("a wrong setting stops it, with the cause and without a secret", async () => {
  const [postgres, mysql] = await Promise.all(SERVERS.map(emptyDatabase));
  const notes = join(emptyDirectory(), "notes.txt");
  writeFileSync(notes, "not a database\n".repeat(100));
  for (const [vars, cause] of [
    [{ API_TOKEN: undefined }, /API_TOKEN is not set[^]*openssl rand/],
    [{ API_TOKEN: ' "" ' }, /API_TOKEN is not set/],
    [{ STRATEGY: "fastest" }, /STRATEGY must be one of/],
    [{ STRATEGY: "durable-object" }, /only a Cloudflare Worker/],
    [{ DATABASE_CONNECTIONS: "0" }, /DATABASE_CONNECTIONS must be a whole number/],
    [{ LISTEN: `127.0.0.1:${backends.postgres.port}` }, /cannot listen on .*in use/],
    [{ DATABASE: "postgres" }, /POSTGRES_URL is not set/],
    [{ POSTGRES_URL: mysql }, /POSTGRES_URL is wrong: it names another kind/],
    [{ DATABASE: postgres }, /run `fencepost migrate`/],
    [{ DATABASE: mysql }, /run `fencepost migrate`/],
    [{ DATABASE: postgres.replace(/:\w+@/, ":hunter2@") }, /password authentication failed/],
    [{ DATABASE: notes }, /notes.txt: file is not a database/],
    [{ DATABASE: "missing/shop.db" }, /missing\/shop.db: unable to open/],
  ]) {
    const said = await refusal(vars);
    assert.match(said, cause);
    assert.doesNotMatch(said, /hunter2/);
  }
  assert.equal(readFileSync(notes, "utf8"), "not a database\n".repeat(100));
});

test("a mistyped database does not become an empty file", async () => {
  const cwd = emptyDirectory();
  for (const DATABASE of [
    "postgress",
    ":memory:",
    "sqlite:shop.db",
    "postgress://shop:hunter2@localhost/shop",
    "postgres:/shop:hunter2@localhost/shop",
    "shop:hunter2@localhost/shop",
    "host=127.0.0.1 password=hunter2",
  ]) {
    const said = await refusal({ DATABASE }, { cwd });
    assert.match(said, /DATABASE is wrong: .*postgres:\/\//);
    assert.doesNotMatch(said, /hunter2/);
  }
  assert.deepEqual(readdirSync(cwd), []);
});

test("a flag overrides its variable, and quotes and newlines are dropped", async (t) => {
  const cwd = emptyDirectory();
  const vars = { API_TOKEN: `"${TOKEN}"\r\n`, DATABASE: "variable.db" };
  const { api } = await serve(t, vars, { cwd, flags: ["--database", "flag.db"] });
  assert.equal((await api.get("/v1/stock")).status, 200);
  assert.match(readdirSync(cwd).join(), /^(flag\.db[^,]*,?)+$/);
});

test("the help has each of the Worker's settings that a server can use, and shows no value", () => {
  const env = { ...process.env, API_TOKEN: "hunter2" };
  const help = execFileSync("fencepost", ["serve", "--help"], { env, encoding: "utf8" });
  assert.doesNotMatch(help, /hunter2/);
  const rows = readFileSync(fromRoot("docs/deployment.md"), "utf8").match(/^\| `[A-Z_]+`[^|]*/gm);
  const missing = rows
    .join()
    .match(/[A-Z_]+/g)
    .filter((name) => !help.includes(`env: ${name}]`));
  assert.deepEqual(missing.sort(), ["LOCATION_HINT", "SUBREQUEST_LIMIT"]);
});

test("sandboxes use every database that is named, and /v1/strategies says what cannot run", async (t) => {
  const { url } = await serve(t, {
    DATABASE: backends.postgres.url,
    MYSQL_URL: backends.mysql.url,
    SANDBOXES: "on",
  });
  const stranger = new Api(url);
  for (const database of ["d1", ...SERVERS]) {
    const sandbox = await stranger.sandbox({ strategy: "batched", database });
    assert.equal((await sandbox.put("/v1/stock/tea", { quantity: 1 })).status, 200);
  }
  const { items } = (await stranger.get("/v1/strategies")).body;
  for (const name of ["durable-object", "early-unlock"]) {
    const { databases, reason } = items.find((item) => item.name === name);
    assert.deepEqual(databases, []);
    assert.match(reason, /only a Cloudflare Worker/);
  }
});

for (const STRATEGY of ["pessimistic", "named-lock", "sql-lease"]) {
  test(`under ${STRATEGY}, a crowd shares a few connections`, async (t) => {
    const DATABASE = await newDatabase("postgres");
    const { api } = await serve(t, {
      DATABASE,
      STRATEGY,
      DATABASE_CONNECTIONS: "2",
      WAIT_MS: "25000",
    });
    await api.put("/v1/stock/tea", { quantity: 20 });
    const sales = times(20, () => api.post("/v1/stock/tea/decrease", { quantity: 1 }));
    for (const { status } of await sales) assert.equal(status, 200);
    const connections = await admin.postgres.query(
      "SELECT pid FROM pg_stat_activity WHERE datname = $1 AND application_name = 'fencepost'",
      [DATABASE.split("/").at(-1)],
    );
    assert.equal(connections.length, 2);
  });
}
