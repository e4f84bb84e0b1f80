import assert from "node:assert/strict";
import { after, test } from "node:test";

import { times, until, Worker } from "../support/index.ts";
import { expectInvalid, expectProblem, expectStatus } from "./helpers.js";

const LONG = { lease_ms: 600_000 };
const PATIENT = { ...LONG, wait_ms: 60_000 };

const worker = await Worker.start({ vars: { STRATEGY: "durable-object" } });
const { api } = worker;
after(() => worker.stop());

const acquire = (name, options) =>
  api.post(`/v1/locks/${name}/acquire`, { ...LONG, wait_ms: 0, ...options });
const take = (name, options) => expectStatus(200, acquire(name, options));
const renew = (name, { lease }, options) =>
  api.post(`/v1/locks/${name}/renew`, { lease, ...options });
const release = (name, { lease }) => api.post(`/v1/locks/${name}/release`, { lease });
const step = (name, operation) => api.post(`/v1/locks/${name}/queue`, JSON.stringify(operation));
const inspect = async (name) => (await expectStatus(200, step(name, "inspect"))).status;
const untilWaiting = (name, count) =>
  until(`${count} waiters`, async () => (await inspect(name)).waiting === count);
const expectBusy = (pending) => expectProblem(409, "lock_busy", pending);
const expectLost = (pending) => expectProblem(409, "lease_lost", pending);

test("a lock is taken with no body, renewed and released", async () => {
  const held = await expectStatus(200, api.post("/v1/locks/plain/acquire"));
  const renewed = await expectStatus(200, renew("plain", held, LONG));
  assert.equal(renewed.fence, held.fence);
  assert.ok(Date.parse(renewed.expires_at) >= Date.parse(held.expires_at) + 589_000);
  await expectBusy(acquire("plain"));
  await expectStatus(200, release("plain", held));
  await expectLost(release("plain", held));
  await expectLost(renew("plain", held));
  assert.ok((await take("plain")).fence > held.fence);
});

test("30 callers hold it one at a time, with rising fences", async () => {
  await expectStatus(200, api.put("/v1/stock/counter", { quantity: 0 }));
  const fences = [];
  await times(30, async () => {
    const held = await take("counter", PATIENT);
    fences.push(held.fence);
    const { on_hand } = await expectStatus(200, api.get("/v1/stock/counter"));
    // The SKU has the lock's name, and is written while the lock is held.
    await expectStatus(200, api.put("/v1/stock/counter", { quantity: on_hand + 1 }));
    await expectStatus(200, release("counter", held));
  });
  assert.equal((await expectStatus(200, api.get("/v1/stock/counter"))).on_hand, 30);
  assert.ok(
    fences.every((fence, index) => Number.isSafeInteger(fence) && fence > (fences[index - 1] ?? 0)),
  );
});

test("waiters are served in order of arrival, and one that gives up leaves no trace", async () => {
  const first = await take("line");
  await expectBusy(acquire("line", { wait_ms: 50 }));
  assert.equal((await inspect("line")).waiting, 0);
  const served = [];
  const waiters = [];
  for (const place of [1, 2, 3, 4, 5]) {
    waiters.push(take("line", PATIENT).then((held) => (served.push(place), release("line", held))));
    await untilWaiting("line", place);
  }
  await expectStatus(200, release("line", first));
  await Promise.all(waiters);
  assert.deepEqual(served, [1, 2, 3, 4, 5]);
});

test("ten waiters that hang up delay nobody", async () => {
  const first = await take("deserted");
  const hangUps = await times(10, () => api.postAndHold("/v1/locks/deserted/acquire", PATIENT));
  await untilWaiting("deserted", 10);
  const living = take("deserted", PATIENT);
  await untilWaiting("deserted", 11);
  for (const hangUp of hangUps) hangUp();
  await untilWaiting("deserted", 1);
  await expectStatus(200, release("deserted", first));
  await living;
});

test("an owner that hangs up keeps its place for its resend", async () => {
  const first = await take("redial");
  const asked = { ...PATIENT, owner: "job-8" };
  const hangUp = await api.postAndHold("/v1/locks/redial/acquire", asked);
  await untilWaiting("redial", 1);
  const behind = take("redial", PATIENT);
  await untilWaiting("redial", 2);
  await hangUp();
  // workerd has seen the reset by the time it has answered a later request.
  await inspect("redial");
  const resent = take("redial", asked);
  await expectStatus(200, release("redial", first));
  await expectStatus(200, release("redial", await resent));
  await expectStatus(200, release("redial", await behind));
  assert.deepEqual(await inspect("redial"), { holders: [], waiting: 0 });
});

test("a lease that ran out cannot touch the next holder's, even as the same owner", async () => {
  const stale = await take("paused", { owner: "cron", lease_ms: 20 });
  const next = await take("paused", PATIENT);
  assert.ok(next.fence > stale.fence);
  await expectLost(renew("paused", stale));
  await expectStatus(200, release("paused", next));
  const again = await take("paused", { owner: "cron" });
  await expectLost(release("paused", stale));
  await expectStatus(200, release("paused", again));
});

test("an owner's resend gets the same lease, and one release frees it", async () => {
  const [first, second] = await times(2, () => take("resent", { owner: "job-7" }));
  assert.equal(second.lease, first.lease);
  await expectStatus(200, release("resent", first));
  await take("resent");
});

test("shared holders and permits", async () => {
  await times(3, () => take("book", { mode: "shared" }));
  await expectBusy(acquire("book"));
  const replies = await times(5, () => acquire("pool", { permits: 3 }));
  assert.deepEqual(replies.map(({ status }) => status).sort(), [200, 200, 200, 409, 409]);
});

test("the queue route works on the same locks", async () => {
  const bid = {
    owner: "client",
    round: 0,
    ...LONG,
    capacity: 1,
    steal: false,
    enqueue: false,
    patience_ms: 0,
  };
  assert.ok((await expectStatus(200, step("both", { acquire: bid }))).attempt.granted.fence > 0);
  await expectBusy(acquire("both"));
  await expectInvalid(step("both", { acquire: { ...bid, capacity: 0 } }), /capacity/);
  await expectStatus(200, step("both", { release: { owner: "client", tombstone_ms: 0 } }));
  await take("both");
});

test("bad options are input errors, never busy", async () => {
  await take("strict");
  for (const lease_ms of [123.45, 0, -1, "NaN"])
    await expectInvalid(acquire("strict", { lease_ms }), /^lease_ms:/);
  await expectInvalid(acquire("strict", { mode: "shared", permits: 2 }), /^permits:/);
  await expectInvalid(acquire("strict", { mode: "read" }), /^mode: .*shared/);
  await expectInvalid(release("strict", { lease: "mine" }), /^lease:/);
});

test("holders and fences survive the loss of the object's memory", async () => {
  const held = await take("durable");
  await worker.crash();
  await until("the Worker to be back", () => api.get("/health").catch(() => false));
  await expectBusy(acquire("durable"));
  assert.equal((await expectStatus(200, renew("durable", held))).fence, held.fence);
  await expectStatus(200, release("durable", held));
  assert.ok((await take("durable")).fence > held.fence);
});
