import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";

import { isWorker, startHost, times, until } from "../support/index.ts";
import { expectInvalid, expectProblem, expectStatus, OWN_LOCKS } from "./helpers.js";

const LONG = { lease_ms: 600_000 };
const PATIENT = { ...LONG, wait_ms: 60_000 };

const host = await startHost({ vars: { STRATEGY: OWN_LOCKS } });
const { api } = host;
after(() => host.stop());

const keyed = (key) => ({ "idempotency-key": key });
const acquire = (name, options, headers) =>
  api.post(`/v1/locks/${name}/acquire`, { ...LONG, wait_ms: 0, ...options }, headers);
const take = (...request) => expectStatus(200, acquire(...request));
const renew = (name, { lease }, options) =>
  api.post(`/v1/locks/${name}/renew`, { lease, ...options });
const release = (name, { lease }) => api.post(`/v1/locks/${name}/release`, { lease });
const step = (name, operation) => api.post(`/v1/locks/${name}/queue`, JSON.stringify(operation));
const inspect = async (name) => (await expectStatus(200, step(name, "inspect"))).status;
const untilWaiting = (name, count) =>
  until(`${count} waiters`, async () => (await inspect(name)).waiting === count);
const bid = (owner, terms) => ({
  acquire: {
    owner,
    round: 0,
    ...LONG,
    capacity: 1,
    steal: false,
    enqueue: true,
    patience_ms: 0,
    ...terms,
  },
});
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

test("a hundred waiters that hang up delay nobody", async () => {
  const first = await take("deserted");
  const hangUps = await times(100, () => api.postAndHold("/v1/locks/deserted/acquire", PATIENT));
  await untilWaiting("deserted", 100);
  const living = take("deserted", PATIENT);
  await untilWaiting("deserted", 101);
  for (const hangUp of hangUps) hangUp();
  await untilWaiting("deserted", 1);
  // Longer than a poll, at whose end one that had not really left would ask again.
  await sleep(5_500);
  assert.equal((await inspect("deserted")).waiting, 1);
  await expectStatus(200, release("deserted", first));
  const { fence } = await living;
  const { holders, waiting } = await inspect("deserted");
  assert.deepEqual([holders[0].fence, waiting], [fence, 0]);
});

test("a waiter with a key that hangs up keeps its place for its resend", async () => {
  const first = await take("redial");
  const hangUp = await api.postAndHold("/v1/locks/redial/acquire", PATIENT, keyed("job-8"));
  await untilWaiting("redial", 1);
  const behind = take("redial", PATIENT);
  await untilWaiting("redial", 2);
  await hangUp();
  // The host has seen the reset by the time it has answered a later request.
  await inspect("redial");
  const resent = take("redial", PATIENT, keyed("job-8"));
  await expectStatus(200, release("redial", first));
  await expectStatus(200, release("redial", await resent));
  await expectStatus(200, release("redial", await behind));
  assert.deepEqual(await inspect("redial"), { holders: [], waiting: 0 });
});

test("a lease that ran out cannot touch the next holder's, even under the same key", async () => {
  const stale = await take("paused", { lease_ms: 20 }, keyed("cron"));
  const next = await take("paused", PATIENT);
  assert.ok(next.fence > stale.fence);
  await expectLost(renew("paused", stale));
  await expectStatus(200, release("paused", next));
  const again = await take("paused", { lease_ms: 20 }, keyed("cron"));
  assert.ok(again.fence > next.fence);
  await expectLost(release("paused", stale));
});

test("an owner only labels, so two requests with one take turns", async () => {
  const owner = "web-1";
  const first = await take("host", { owner, mode: "shared" });
  await expectBusy(acquire("host", { owner }));
  const waiter = take("host", { ...PATIENT, owner });
  await untilWaiting("host", 1);
  await expectStatus(200, release("host", first));
  assert.ok((await waiter).fence > first.fence);
  await expectBusy(acquire("host", { owner }));
  assert.equal((await inspect("host")).holders[0].label, owner);
});

test("a key that comes again with other terms waits like anyone", async () => {
  await take("upgrade", { mode: "shared" }, keyed("job-6"));
  await expectBusy(acquire("upgrade", {}, keyed("job-6")));
});

test("a resend with its key gets the same lease, and one release frees it", async () => {
  const [first, second] = await times(2, () => take("resent", {}, keyed("job-7")));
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
  assert.ok((await expectStatus(200, step("both", bid("client")))).attempt.granted.fence > 0);
  await expectBusy(acquire("both"));
  await expectInvalid(step("both", bid("client", { capacity: 0 })), /capacity/);
  await expectStatus(200, step("both", { release: { owner: "client", tombstone_ms: 0 } }));
  await take("both");
});

test("one request takes steps on many names, those of each in order", async () => {
  const batch = (operations) => api.post("/v1/locks/batch", { operations });
  const steps = ["left", "right", "left"].map((name, at) => ({ name, operation: bid(`${at}`) }));
  const { outcomes } = await expectStatus(200, batch(steps));
  assert.deepEqual(
    outcomes.flatMap(({ attempt }) => Object.keys(attempt)),
    ["granted", "granted", "wait"],
  );
  await expectBusy(acquire("right"));
  await expectInvalid(batch(Array(251).fill(steps[0])), /250/);
  await expectInvalid(batch([{ name: "left", operation: "inspect" }]), /alone/);
});

const look = (name) => expectStatus(200, api.get(`/v1/locks/${name}`));
const unlock = (name) => expectStatus(200, api.request("DELETE", `/v1/locks/${name}`));

test("a hung holder is seen, and an unlock tells it and lets the next waiter in", async () => {
  assert.deepEqual(await look("stuck"), { holders: [], waiting: 0 });
  assert.deepEqual(await unlock("stuck"), { ended: [] });
  const hung = await take("stuck", { owner: "web-3" });
  const waiters = [];
  for (const owner of ["second", "third"]) {
    waiters.push(take("stuck", { ...PATIENT, owner }));
    await untilWaiting("stuck", waiters.length);
  }
  await sleep(20);
  const { holders, waiting } = await look("stuck");
  const [{ held_for_ms, expires_in_ms, ...holder }] = holders;
  assert.deepEqual(holder, { mode: "exclusive", permits: null, fence: hung.fence, label: "web-3" });
  assert.deepEqual([waiting, held_for_ms > 0, held_for_ms + expires_in_ms], [2, true, 600_000]);

  assert.equal((await unlock("stuck")).ended[0].label, "web-3");
  const next = await waiters[0];
  assert.ok(next.fence > hung.fence);
  await expectLost(renew("stuck", hung));
  await expectLost(release("stuck", hung));
  await expectStatus(200, release("stuck", next));
  await waiters[1];
});

test("an unlock ends every holder, who are listed in the order of their grants", async () => {
  const first = await take("readers", { permits: 3 });
  const second = await take("readers", { mode: "shared", lease_ms: 300_000 });
  const { ended } = await unlock("readers");
  assert.deepEqual(
    ended.map(({ fence, mode, permits, label }) => [fence, mode, permits, label]),
    [
      [first.fence, "shared", 3, null],
      [second.fence, "shared", null, null],
    ],
  );
  await take("readers");
});

test("a key whose holder was unlocked can take the lock again, as a new grant", async () => {
  let last = await take("nightly", {}, keyed("cron-2"));
  for (let unlocks = 0; unlocks < 2; unlocks++) {
    await unlock("nightly");
    const [again, resent] = await times(2, () => take("nightly", {}, keyed("cron-2")));
    assert.ok(again.fence > last.fence);
    assert.equal(resent.lease, again.lease);
    await expectLost(renew("nightly", last));
    last = again;
  }
});

test("a lock may be named as a route is", async () => {
  for (const name of ["batch", "names"]) {
    const { fence } = await take(name);
    assert.equal((await look(name)).holders[0].fence, fence);
    assert.equal((await unlock(name)).ended[0].fence, fence);
  }
});

test("fencepost locks lists a server's names, and on a Worker looks at one", async () => {
  const env = { PATH: process.env.PATH, FENCEPOST_STORE: host.url, API_TOKEN: api.token };
  const locks = async (...prefix) => {
    const { stdout } = await promisify(execFile)("fencepost", ["locks", "--json", ...prefix], {
      env,
    });
    return JSON.parse(stdout).map(({ name }) => name);
  };
  await release("shelf-0", await take("shelf-0"));
  for (const name of ["shelf-2", "shelf", "shelf%2F1", "shell"]) await take(name);
  assert.deepEqual(await locks("shelf"), isWorker ? ["shelf"] : ["shelf", "shelf-2", "shelf/1"]);
  if (isWorker) await assert.rejects(locks(), /cannot list its locks: give a whole name/);
});

test("bad options are input errors, never busy", async () => {
  await take("strict");
  for (const lease_ms of [123.45, 0, -1, "NaN"])
    await expectInvalid(acquire("strict", { lease_ms }), /^lease_ms:/);
  await expectInvalid(acquire("strict", { mode: "shared", permits: 2 }), /^permits:/);
  await expectInvalid(acquire("strict", { mode: "read" }), /^mode: .*shared/);
  await expectInvalid(release("strict", { lease: "mine" }), /^lease:/);
});

test("holders and fences survive a reset, and a waiter that it killed does not keep the name", async () => {
  const held = await take("durable");
  const killed = acquire("durable", PATIENT).catch(() => "killed");
  await untilWaiting("durable", 1);
  await host.crash();
  assert.equal(await killed, "killed");
  await until("the host to be back", () => api.get("/health").catch(() => false));
  await expectBusy(acquire("durable"));
  assert.equal((await expectStatus(200, renew("durable", held))).fence, held.fence);
  await expectStatus(200, release("durable", held));
  assert.ok((await take("durable", PATIENT)).fence > held.fence);
});
