// Locks through libSQL, on a file.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { readFile, rm, writeFile } from "node:fs/promises";
import { test } from "node:test";

import { createClient } from "@libsql/client";

import { times } from "../../support/index.ts";
import { isFree, sleep } from "../project/suites/support.js";
import { ofLostMessages, patient } from "./faults.js";
import { AWKWARD, open, serverFaults, storeSuite } from "./suites.js";

async function connectLibsql(t, url, options) {
  const client = createClient({ url, ...options });
  t.after(() => client.close());
  // Its calls block this process, and with it every test that runs beside them.
  await client.execute("PRAGMA synchronous = OFF");
  return client;
}

export function libsqlTests(Locks, project) {
  const newFile = () => `file:${project.path(`${randomUUID()}.db`)}`;
  const libsql = { connect: connectLibsql, locks: Locks.libsql };
  storeSuite(libsql, newFile(), { kind: "libsql" });

  // A file has no network, so messages are lost at the client's own door.
  for (const [title, check] of Object.entries(ofLostMessages)) {
    test(title, async (t) => {
      const url = newFile();
      const [client, other] = [await connectLibsql(t, url), await open(t, libsql, url)];
      const proxy = lossy(client);
      await other.inspect("the table");
      await check({ locks: Locks.libsql(client), other, proxy, name: "a" });
    });
  }

  const clients = [];
  const reopening = {
    ...libsql,
    connect: async (t, url) => clients[clients.push(await connectLibsql(t, url)) - 1],
  };
  serverFaults("faults of the file", { libSQL: { ...reopening, urlOf: ({ url }) => url } }, () => {
    const url = newFile();
    const admin = createClient({ url });
    let writer;
    return {
      url,
      pause: async () => (writer = await admin.transaction("write")),
      resume: () => writer.close(),
      wipe: () => admin.execute("DELETE FROM fencepost_locks"),
      restart: () => rm(url.slice(5)).then(() => clients.forEach((it) => it.reconnect())),
      stop: () => admin.close(),
    };
  });

  test("names stay text, however integers are read", async (t) => {
    const url = newFile();
    const clients = [];
    for (const intMode of ["bigint", "string"])
      clients.push(await connectLibsql(t, url, { intMode }));
    const [locks, other] = clients.map((client) => Locks.libsql(client));
    await locks.request([AWKWARD, "007"], patient, async () => {
      assert.deepEqual(await locks.list(), [AWKWARD, "007"]);
      assert.deepEqual([await isFree(other, AWKWARD), await isFree(other, "7")], [false, true]);
    });
  });

  test("a wait for the user's own transaction leaves the client's connections sound", async (t) => {
    const client = await connectLibsql(t, newFile());
    await client.execute("CREATE TABLE notes (text)");
    const lock = await Locks.libsql(client).acquire("a", patient);
    const transaction = await client.transaction("write");
    const extended = lock.extend(900_000);
    await sleep(50);
    await transaction.commit();
    await extended;
    await times(3, () => client.batch(["INSERT INTO notes VALUES ('mine')"], "write"));
    await lock.release();
  });

  test("a batch that fails half-way is not said to have done nothing", async (t) => {
    const client = await connectLibsql(t, newFile());
    const lock = await Locks.libsql(client).acquire(["a", "b"], patient);
    await client.execute(`CREATE TRIGGER no_b BEFORE UPDATE ON fencepost_locks
      WHEN old.name = 'b' BEGIN SELECT RAISE(ABORT, 'not b'); END`);
    await assert.rejects(lock.extend(900_000), { code: "outcome_unknown", message: /not b/ });
    lock.detach();
  });

  test("a database in memory serves its user meanwhile", async (t) => {
    const client = await connectLibsql(t, ":memory:");
    let isDone = false;
    const locked = Locks.libsql(client).request("a", () => (isDone = true));
    for (let read = 0; read < 200 && !isDone; read++) await client.execute("SELECT 1");
    assert.equal(await locked, true);
  });

  test("processes that share a new file lose no update", async () => {
    const [url, counter] = [newFile(), project.path("counter")];
    await writeFile(counter, "0");
    await times(4, () => project.run(process.execPath, ["node/libsql.js", url, counter, "10"]));
    assert.equal(await readFile(counter, "utf8"), "40");
  });
}

/** Gives a libSQL client the two faults of `TcpProxy` that lose a message. */
function lossy(client) {
  // It passes for a client of Turso, whose batches are requests.
  client.protocol = "http";
  const batch = client.batch.bind(client);
  const dropNext = (isDelivered) => (matches) => {
    client.batch = async (statements, mode) => {
      if (!matches(JSON.stringify(statements))) return await batch(statements, mode);
      client.batch = batch;
      if (isDelivered) await batch(statements, mode);
      throw new TypeError("fetch failed");
    };
  };
  return { dropNextRequest: dropNext(false), dropNextReply: dropNext(true) };
}
