// `/v1/locks` in the database.
import assert from "node:assert/strict";
import { test } from "node:test";

import { times, until } from "../support/index.ts";
import { connect, newDatabase, serve, SERVERS } from "./rig.js";

const LONG = { lease_ms: 60_000, wait_ms: 25_000 };
const acquire = (api, body, headers) => api.post("/v1/locks/job/acquire", body, headers);
const release = (api, { lease }) => api.post("/v1/locks/job/release", { lease });
const status = async (api) => (await api.post("/v1/locks/job/queue", '"inspect"')).body.status;
const waiting = (api, count) =>
  until(`${count} waiters`, async () => (await status(api)).waiting === count);

for (const kind of ["sqlite", ...SERVERS]) {
  test(`on ${kind}, a lease outlives a kill, and two servers share one queue`, async (t) => {
    const DATABASE = await newDatabase(kind);
    const killed = await serve(t, { DATABASE });
    let { body: held } = await acquire(killed.api, LONG);
    await killed.signal("SIGKILL");

    const [{ api: a }, { api: b }] = await times(2, () => serve(t, { DATABASE }));
    assert.equal((await acquire(a, { wait_ms: 0 })).body.code, "lock_busy");
    const waiters = [];
    for (const api of [a, b, a]) {
      waiters.push(acquire(api, LONG));
      await waiting(a, waiters.length);
    }
    for (const waiter of waiters) {
      assert.equal((await release(a, held)).status, 200);
      const { body: next } = await waiter;
      assert.ok(next.fence > held.fence);
      held = next;
    }
  });

  test(`on ${kind}, a repeated release never frees the next grant to its owner`, async (t) => {
    const { api } = await serve(t, { DATABASE: await newDatabase(kind) });
    const again = async () => (await acquire(api, { wait_ms: 0 }, { "idempotency-key": "k" })).body;
    const first = await again();
    const releases = await times(8, () => release(api, first));
    assert.deepEqual(releases.map(({ status }) => status).sort(), [200, ...Array(7).fill(409)]);
    const second = await again();
    assert.ok(second.fence > first.fence);
    assert.equal((await release(api, first)).body.code, "lease_lost");
    assert.equal((await release(api, second)).status, 200);
  });
}

test("a sweep keeps a name's row until the clock has passed its fences", async (t) => {
  const DATABASE = await newDatabase("postgres");
  const [{ api }, client] = await Promise.all([serve(t, { DATABASE }), connect(t, DATABASE)]);
  const used_fence = (Date.now() + 59_000) * 1000;
  await api.post("/v1/locks/job/queue", { release: { owner: "a", tombstone_ms: 0, used_fence } });
  const [row] = await client.query("SELECT expires_at FROM fencepost_locks");
  assert.ok(row.expires_at * 1000 > used_fence);
});

test("a waiter leaves the queue when it hangs up, and is let go when the server stops", async (t) => {
  const { api, signal } = await serve(t);
  await acquire(api, LONG);
  const hangUp = await api.postAndHold("/v1/locks/job/acquire", LONG);
  await waiting(api, 1);
  await hangUp();
  await until("it to leave", async () => (await status(api)).waiting === 0, 20_000);

  const waiter = acquire(api, LONG);
  await waiting(api, 1);
  assert.equal(await signal("SIGTERM"), 0);
  assert.equal((await waiter).status, 503);
});

test("a lease that is granted late in a poll counts from its grant", async (t) => {
  const { api } = await serve(t);
  const { body: first } = await acquire(api, { lease_ms: 800 });
  const { body: second } = await acquire(api, { lease_ms: 9000, wait_ms: 25_000 });
  // Counted from the poll's start, it would end up to 800 ms sooner. The margin is for the way there.
  assert.ok(Date.parse(second.expires_at) >= Date.parse(first.expires_at) + 9000 - 500);
});
