// What is particular to a Worker: requests that share a module, and callers who hang up.
import assert from "node:assert/strict";
import { after, test } from "node:test";

import { Api, startRedis, until } from "../support/index.ts";
import { Partner } from "./support/partner.js";
import { Project, redisVars } from "./support/project.js";
import { startInWorkerd } from "./support/workerd.js";

const [project, redis, partner] = await Promise.all([
  Project.install(),
  startRedis(),
  Partner.start(),
]);
const vars = { ...redisVars(redis), PARTNER_URL: partner.url };
const worker = await startInWorkerd(project, "worker/index.ts", vars);
const api = new Api(worker.directUrl);
const observer = (await project.importPackage()).Locks.fromEnv(vars);
after(async () => {
  await worker.stop();
  await Promise.all([project.remove(), redis.stop(), partner.stop()]);
});

for (const client of ["memory", "fair", "spin", "pubsub", "d1"]) {
  test(`a module-level ${client} client serves 50 concurrent requests`, async () => {
    const counts = Array.from({ length: 50 }, (_, index) => index + 1);
    const replies = await Promise.all(counts.map(() => api.get(`/increment/${client}/${client}`)));
    assert.deepEqual(
      replies.map(({ body }) => body).sort((a, b) => a - b),
      counts,
    );
    assert.deepEqual(worker.logs, []);
  });
}

/** Sends a request, and gives a function that resets its connection. */
async function call(path) {
  const hangUp = await api.postAndHold(path);
  return async () => {
    await hangUp();
    // workerd has seen the reset by the time it has answered a later request.
    assert.equal((await api.get("/")).body, "ok");
  };
}

for (const form of ["request", "using"]) {
  test(`with the context, ${form} releases after its caller has hung up`, async () => {
    partner.calls = [];
    const hangUp = await call(`/${form}/fair/${form}`);
    const work = await partner.call(0);
    await hangUp();
    assert.equal((await observer.inspect(form)).holders.length, 1);
    work.answer();
    await until("the release", async () => (await observer.inspect(form)).holders.length === 0);
  });
}

test("with the context, a waiter who has hung up does not block the queue", async () => {
  partner.onCall = ({ answer }) => answer();
  const holder = await observer.acquire("queue");
  const hangUp = await call("/request/fair/queue");
  await until("it waits", async () => (await observer.inspect("queue")).waiting === 1);
  await hangUp();
  await holder.release();
  assert.equal(await observer.request("queue", { waitMs: 60_000 }, () => "granted"), "granted");
});
