// The README, the tutorial and the smoke check work as they are written, on both hosts.
import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after, before, describe, test } from "node:test";
import { promisify } from "node:util";

import pg from "pg";

import { Api, fromRoot, Server, Worker } from "../support/index.ts";
import { follow, readBlocks } from "./reader.ts";

const run = promisify(execFile);
const [transaction, start, sale, scripts, ...unread] = readBlocks("README.md");
const [tutorialStart, ...tutorial] = readBlocks("docs/tutorial.md");
// Installing takes minutes, so `scripts/prove cargo-install` runs that line.
const [install, serve] = start.code.trim().split("\n");

/** The README's own command, on a free port. Sandboxes give the smoke check something to catch. */
async function startServer() {
  const cwd = mkdtempSync(join(tmpdir(), "fencepost-readme."));
  const env = { ...process.env, LISTEN: "127.0.0.1:0", SANDBOXES: "on" };
  const server = spawn("bash", ["-c", `exec env ${serve}`], {
    cwd,
    env,
    stdio: ["ignore", "pipe", "inherit"],
  });
  const exited = once(server, "exit");
  const stop = async () => {
    server.kill();
    await exited;
    rmSync(cwd, { recursive: true });
  };
  for await (const line of createInterface(server.stdout)) {
    server.stdout.resume();
    return { url: /http:\S+/.exec(line)[0], stop };
  }
  throw new Error(`${serve} ended before it listened`);
}

function smoke(url, token) {
  const env = { ...process.env, FENCEPOST_URL: url, API_TOKEN: token };
  return run(fromRoot("scripts/smoke"), { env });
}

test("the blocks that this file does not run are those that other tests do", () => {
  assert.match(install, /^cargo install /);
  assert.equal(start.code, `${install}\n${serve}\n`);
  assert.equal(tutorialStart.code, start.code);
  // tests/dev runs the first.
  assert.deepEqual(scripts.code.match(/^\S+/gm), ["scripts/dev", "scripts/test"]);
  assert.deepEqual(unread, []);
});

test("the README's transaction gives the seat to one of four processes", async (t) => {
  const postgres = await Server.start("postgres");
  const client = new pg.Client(postgres.url);
  t.after(() => client.end().finally(() => postgres.stop()));
  await client.connect();
  // The slow default keeps each transaction open for long enough to meet the others.
  await client.query("CREATE TABLE bookings (seat text, pause text DEFAULT pg_sleep(0.3)::text)");
  const { host, port, user, password, database } = client;
  const vars = {
    PGHOST: host,
    PGPORT: port,
    PGUSER: user,
    PGPASSWORD: password,
    PGDATABASE: database,
  };
  const options = { cwd: fromRoot(), env: { ...process.env, ...vars } };
  // Idle pools would keep each process for ten more seconds.
  const args = ["--input-type=module", "--eval", `${transaction.code}process.exit();`];
  await Promise.all(Array.from({ length: 4 }, () => run(process.execPath, args, options)));
  assert.deepEqual((await client.query("SELECT seat FROM bookings")).rows, [{ seat: "A1" }]);
});

for (const [name, startHost] of [
  ["the server", startServer],
  ["the Worker", () => Worker.start()],
]) {
  describe(`on ${name}`, () => {
    let host;
    before(async () => (host = await startHost()));
    after(() => host?.stop());

    test("the README makes a sale", async () => {
      assert.match(await follow([sale], host.url), /"on_hand":100,.*"on_hand":99,/s);
    });

    test("the tutorial prints what it shows, and its ledger has five sales", async () => {
      await follow(tutorial, host.url);
      const { items } = (await new Api(host.url, "dev").get("/v1/stock/ticket/movements")).body;
      assert.deepEqual(
        items.map(({ delta }) => delta),
        [5, -1, -1, -1, -1, -1],
      );
    });

    test("the API's page sells the last unit twice in a sandbox with no lock", async () => {
      const blocks = readBlocks("docs/api.md").filter(({ language }) => language === "sh");
      assert.equal((await follow(blocks, host.url)).match(/"status":200/g).length, 2);
    });

    test("the smoke check passes, and leaves no stock or booking", async () => {
      assert.match((await smoke(`${host.url}/`, "dev")).stdout, /\npassed\n$/);
      for (const list of ["/v1/stock", "/v1/reservations"]) {
        const { items } = (await new Api(host.url, "dev").get(list)).body;
        assert.doesNotMatch(JSON.stringify(items), /smoke-/);
      }
    });
  });
}

test("the smoke check fails with a wrong token, and where writes are unsafe", async (t) => {
  const { url, stop } = await startServer();
  t.after(stop);
  await assert.rejects(smoke(url, "wrong"), { code: 1, stderr: /FAILED: stock.*401/s });
  const { token } = await new Api(url).sandbox({ strategy: "none", work_ms: 1000 });
  await assert.rejects(smoke(url, token), { code: 1, stderr: /^FAILED: (a sale|5 of 20)/ });
});
