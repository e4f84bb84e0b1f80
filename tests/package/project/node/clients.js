// Waits through each client, closes only those clients, and counts the sockets that keep Node alive.
import assert from "node:assert/strict";

import { Locks } from "fencepost";
import { Redis } from "ioredis";
import { createClient } from "redis";

import { until } from "../suites/support.js";

const url = process.env.REDIS_URL;
const sockets = () => process.getActiveResourcesInfo().filter((it) => it === "TCPSocketWrap");
const [admin, nodeRedis] = [new Redis(url), await createClient({ url }).connect()];

for (const client of [admin, nodeRedis]) {
  const [locks, name] = [Locks.redis(client, { protocol: "pubsub" }), crypto.randomUUID()];
  const channel = `redisson_lock__channel:{${name}}`;
  await admin.hset(name, "another program", 1);
  const waiter = locks.request(name, () => {});
  await until("it subscribes", async () => (await admin.pubsub("NUMSUB", channel))[1] === 1);
  assert.equal(sockets().length, 2);
  await admin.del(name);
  await waiter;
}
admin.disconnect();
nodeRedis.destroy();
console.log("done");
