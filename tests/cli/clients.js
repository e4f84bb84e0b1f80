// Clients that hang up, stall or come through a proxy, and a server that is told to stop.
import assert from "node:assert/strict";
import { once } from "node:events";
import { connect as dial } from "node:net";
import { text } from "node:stream/consumers";
import { test } from "node:test";

import { Api, times, until } from "../support/index.ts";
import { admin, connect, metrics, newDatabase, serve } from "./rig.js";

/** Sends these bytes, and gives all that comes back before the server closes the connection. */
function send(url, bytes) {
  const socket = dial(new URL(url).port, "127.0.0.1");
  socket.write(bytes);
  return text(socket);
}

/** A server with five teas, whose commits wait for the test's transaction. */
async function blockedShop(t, vars) {
  const DATABASE = await newDatabase("postgres");
  const server = await serve(t, { DATABASE, WAIT_MS: "25000", ...vars });
  await server.api.put("/v1/stock/tea", { quantity: 5 });
  const client = await connect(t, DATABASE);
  await client.query("BEGIN; SELECT 1 FROM key_versions FOR UPDATE");
  const waiting = "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock'";
  const blocked = () => until("a commit", async () => (await admin.postgres.query(waiting))[0]);
  const onHand = async () => Number((await client.query("SELECT on_hand FROM stock"))[0].on_hand);
  return { ...server, client, blocked, onHand };
}

function refusesConnections(url) {
  const socket = dial(new URL(url).port, "127.0.0.1");
  const accepted = once(socket, "connect").finally(() => socket.destroy());
  return accepted.then(
    () => false,
    () => true,
  );
}

test("SIGTERM refuses new connections, and answers the write in flight", async (t) => {
  const { api, url, signal, client, blocked, onHand } = await blockedShop(t);
  const sale = api.post("/v1/stock/tea/decrease", { quantity: 1 });
  const idle = send(url, "").catch(() => "");
  await blocked();
  const exited = signal("SIGTERM");
  await until("the listener to close", () => refusesConnections(url));
  assert.equal(await idle, "");
  await client.query("COMMIT");
  assert.equal((await sale).status, 200);
  assert.equal(await exited, 0);
  assert.equal(await onHand(), 4);
});

test("a write whose caller has hung up goes on to its end, even past SIGTERM", async (t) => {
  // With its row locked before the load, the write has sent nothing that could commit by itself.
  const shop = await blockedShop(t, { STRATEGY: "pessimistic" });
  const hangUp = await shop.api.postAndHold("/v1/stock/tea/decrease", { quantity: 1 });
  await shop.blocked();
  await hangUp();
  const exited = shop.signal("SIGTERM");
  await until("the listener to close", () => refusesConnections(shop.url));
  await shop.client.query("COMMIT");
  assert.equal(await exited, 0);
  assert.equal(await shop.onHand(), 4);
});

test("SIGTERM answers the followers that wait, and they keep no connection meanwhile", async (t) => {
  const DATABASE = await newDatabase("postgres");
  const vars = { DATABASE, DATABASE_CONNECTIONS: "1", STRATEGY: "optimistic" };
  const { api, signal } = await serve(t, vars);
  const followers = times(20, () => api.get("/v1/events?wait_ms=30000"));
  await until("the followers", async () => (await metrics(api)).fencepost_connections > 20);
  assert.equal((await api.put("/v1/prices/gold", { price: 1 })).status, 200);
  assert.equal(await signal("SIGTERM"), 0);
  for (const { body } of await followers) assert.deepEqual(body.items, []);
});

test("a second signal stops it at once", async (t) => {
  const { api, url, signal, blocked, errors } = await blockedShop(t);
  const sale = assert.rejects(api.post("/v1/stock/tea/decrease", { quantity: 1 }));
  await blocked();
  void signal("SIGINT");
  await until("the listener to close", () => refusesConnections(url));
  assert.equal(await signal("SIGINT"), 1);
  assert.match(await errors, /second signal/);
  await sale;
});

test("silent, slow and idle connections are closed", { timeout: 30_000 }, async (t) => {
  const { url } = await serve(t, { CLIENT_TIMEOUT_MS: "500" });
  const head = "GET /health HTTP/1.1\r\nhost: localhost\r\n";
  const [silent, slow, idle] = await Promise.all(
    ["", head, `${head}\r\n`].map((bytes) => send(url, bytes)),
  );
  assert.deepEqual([silent, slow], ["", ""]);
  assert.match(idle, /^HTTP\/1.1 200/);
});

test("the token dev works only for a local caller that names a local host, with no proxy", async (t) => {
  const { url } = await serve(t, { API_TOKEN: "dev" });
  for (const path of ["/v1/stock", "/metrics"]) {
    const isLetIn = async (headers) => {
      const head = `GET ${path} HTTP/1.1\r\nconnection: close\r\nauthorization: Bearer dev\r\n`;
      return (await send(url, `${head}${headers}\r\n\r\n`)).startsWith("HTTP/1.1 200");
    };
    for (const host of ["localhost", "127.0.0.1:8787", "[::1]:8787"]) {
      assert.ok(await isLetIn(`host: ${host}`), host);
    }
    for (const headers of [
      "host: shop.example",
      "host: localhost.shop.example",
      "accept: */*",
      "host: localhost\r\nforwarded: for=192.0.2.1",
      "host: localhost\r\nX-Forwarded-For: 127.0.0.1",
      "host: localhost\r\nx-forwarded-proto: https",
      "host: localhost\r\nx-real-ip: 192.0.2.1",
    ]) {
      assert.ok(!(await isLetIn(headers)), headers);
    }
  }
});

test("/metrics needs the token, and counts requests, batches, conflicts and connections", async (t) => {
  const { api, url, client, blocked } = await blockedShop(t, { LOCKS_TOKEN: "locks" });
  for (const token of [undefined, "wrong", "locks"]) {
    assert.equal((await new Api(url, token).get("/metrics")).status, 401);
  }
  const sale = api.post("/v1/stock/tea/decrease", { quantity: 1 });
  await blocked();
  assert.ok((await metrics(api)).fencepost_connections >= 2);
  await client.query("UPDATE key_versions SET version = version + 1; COMMIT");
  await sale;
  await api.post("/v1/stock/tea/decrease", { quantity: 9 });
  await api.get("/secret-path");

  const samples = await metrics(api);
  const route = 'route="decreaseStock"';
  assert.equal(samples[`fencepost_requests_total{${route},status="200",code="ok"}`], 1);
  assert.equal(
    samples[`fencepost_requests_total{${route},status="409",code="insufficient_stock"}`],
    1,
  );
  assert.equal(samples[`fencepost_request_duration_seconds_count{${route}}`], 2);
  assert.equal(samples['fencepost_batch_size_bucket{le="1.0"}'], 3);
  assert.equal(samples.fencepost_conflicts_total, 1);
  assert.doesNotMatch(Object.keys(samples).join(), /tea|secret/);
});

test("it sweeps by itself", async (t) => {
  const DATABASE = await newDatabase("postgres");
  const client = await connect(t, DATABASE);
  await client.query(`INSERT INTO idempotency_records
    VALUES ('main', 'old', '', 200, '', 1), ('main', 'new', '', 200, '', ${Date.now()})`);
  await serve(t, { DATABASE });
  const left = () => client.query("SELECT id FROM idempotency_records");
  await until("the sweep", async () => (await left()).length < 2);
  assert.deepEqual(await left(), [{ id: "new" }]);
});
