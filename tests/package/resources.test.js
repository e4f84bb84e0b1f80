// What a client keeps hold of: the process, and memory.
import assert from "node:assert/strict";
import { after, test } from "node:test";

import { startRedis } from "../support/index.ts";
import { Project, redisVars } from "./support/project.js";

const [project, redis] = await Promise.all([Project.install(), startRedis()]);
after(() => Promise.all([project.remove(), redis.stop()]));

function node(...args) {
  return project.run(process.execPath, args, { env: redisVars(redis), timeout: 240_000 });
}

test("an idle client does not keep Node alive", async () => {
  assert.equal(await node("node/idle.js"), "done\n");
});

for (const [store, count] of [
  ["memory", 100_000],
  ["redis", 1_000],
]) {
  test(`${count} locks on ${store} leave the wasm memory flat`, async () => {
    const [warm, end] = JSON.parse(await node("node/memory.js", store, `${count}`));
    assert.ok(warm.bytes > 0 && warm.references.length > 0);
    assert.deepEqual(end, warm);
  });
}

test("garbage collection does not release a lock", async () => {
  assert.equal(await node("--expose-gc", "node/collected.js"), "1\n");
});
