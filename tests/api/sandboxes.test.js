// Volleys, the caps on sandboxes, and the sweep.
import assert from "node:assert/strict";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { after, describe, test } from "node:test";

import { isWorker, startHost, times, until } from "../support/index.ts";
import {
  expectInvalid,
  expectProblem,
  expectStatus,
  INSTANCES,
  OWN_LOCKS,
  purchase,
  volley,
} from "./helpers.js";

const host = await startHost({ peer: true });
const { api } = host;
after(() => host.stop());

const purchases = (count) => Array.from({ length: count }, () => purchase("tea"));
const onHand = async (sandbox) => (await expectStatus(200, sandbox.get("/v1/stock/tea"))).on_hand;

async function stocked(quantity, settings) {
  const sandbox = await api.sandbox({ strategy: "batched", wait_ms: 120_000, ...settings });
  await expectStatus(200, sandbox.put("/v1/stock/tea", { quantity }));
  return sandbox;
}

describe("a volley", () => {
  test("of 500 on every instance answers each request once", async () => {
    const sandbox = await stocked(300, { instances: INSTANCES });
    const lines = (await volley(sandbox, purchases(500))).sort((a, b) => a.index - b.index);
    assert.deepEqual(
      lines.map(({ index }) => index),
      [...Array(500).keys()],
    );
    assert.ok(lines.every(({ index, body }) => body.trace.instance === "ab"[index % INSTANCES]));
    assert.equal(lines.filter(({ status }) => status === 200).length, 300);
    assert.equal(lines.filter(({ body }) => body.code === "insufficient_stock").length, 200);
    assert.equal(await onHand(sandbox), 0);
  });

  test("is concurrent: unprotected, the last unit is sold more than once", async () => {
    const sandbox = await stocked(1, { strategy: "none", work_ms: 1000 });
    const lines = await volley(sandbox, purchases(12));
    assert.ok(lines.filter(({ status }) => status === 200).length > 1);
  });

  test("streams a reply while another request still waits", async () => {
    const sandbox = await stocked(1);
    const { lease } = await expectStatus(
      200,
      sandbox.post("/v1/locks/gate/acquire", { lease_ms: 600_000 }),
    );
    const waiting = { method: "POST", path: "/v1/locks/gate/acquire", body: { wait_ms: 60_000 } };
    const response = await fetch(`${host.url}/v1/volleys`, {
      method: "POST",
      headers: { authorization: `Bearer ${sandbox.token}` },
      body: JSON.stringify({ requests: [waiting, purchase("tea")] }),
    });
    const seen = [];
    for await (const line of createInterface({ input: Readable.fromWeb(response.body) })) {
      const { index, status } = JSON.parse(line);
      seen.push([index, status]);
      if (index === 1) await expectStatus(200, sandbox.post("/v1/locks/gate/release", { lease }));
    }
    assert.deepEqual(seen, [
      [1, 200],
      [0, 200],
    ]);
  });

  test("is abandoned on every instance when its reader hangs up", async () => {
    const sandbox = await stocked(100, { strategy: OWN_LOCKS, work_ms: 300, instances: INSTANCES });
    const response = await fetch(`${host.url}/v1/volleys`, {
      method: "POST",
      headers: { authorization: `Bearer ${sandbox.token}` },
      body: JSON.stringify({ requests: purchases(80) }),
    });
    for await (const chunk of response.body) if (Buffer.from(chunk).includes("\n")) break;
    // This queues behind all that still wait.
    const last = await expectStatus(200, sandbox.post("/v1/stock/tea/decrease", { quantity: 1 }));
    assert.ok(last.on_hand > 60, `${100 - last.on_hand} were sold: an instance's half, or more`);
  });

  test("gives a bad request its own error, and cannot open sandboxes or fire volleys", async () => {
    const sandbox = await stocked(5);
    const once = { ...purchase("tea"), idempotency_key: "once" };
    const lines = await volley(sandbox, [
      once,
      { ...once, delay_ms: 5 },
      { ...purchase("tea"), body: { quantity: 0 } },
      { method: "GET", path: "/v1/nothing" },
      { method: "POST", path: "/v1/sandboxes", body: { strategy: "none" } },
      { method: "POST", path: "/v1/volleys", body: { requests: purchases(1) } },
    ]);
    assert.deepEqual(
      lines.sort((a, b) => a.index - b.index).map(({ status }) => status),
      [200, 200, 400, 404, 400, 400],
    );
    assert.equal(await onHand(sandbox), 4);
  });

  test("is refused past its size, and for the deployment's own data", async () => {
    const sandbox = await stocked(1);
    await expectInvalid(
      sandbox.post("/v1/volleys", { requests: purchases(501) }),
      /^requests: .*500/,
    );
    await expectProblem(
      401,
      "unauthorized",
      api.post("/v1/volleys", { requests: purchases(1) }),
      /sandbox/,
    );
  });
});

test("the sweep removes ended sandboxes and old records, and nothing else", async () => {
  await host.d1("UPDATE sandboxes SET expires_at = 1");
  const live = await stocked(9);
  for (const key of ["old", "recent"]) {
    await expectStatus(200, api.put("/v1/stock/tea", { quantity: 3 }, { "idempotency-key": key }));
  }
  await host.d1(
    "UPDATE idempotency_records SET created_at = created_at - ? WHERE id LIKE '%old'",
    8 * 86_400_000,
  );
  // A server sweeps as it starts, beside its first requests.
  await (isWorker ? host.scheduled() : host.restart());
  const count = async (from) => (await host.d1(`SELECT COUNT(*) AS count FROM ${from}`))[0].count;
  const counts = () => Promise.all(["sandboxes", "stock", "idempotency_records"].map(count));
  await until("only the live rows to be left", async () => `${await counts()}` === "1,2,2");
  assert.deepEqual([await onHand(live), await onHand(api)], [9, 3]);
});

describe("with caps", () => {
  test("a sandbox makes only so many requests, on any instance and in volleys", async () => {
    await host.restart({ SANDBOXES: "on", SANDBOX_REQUESTS: "20", SANDBOX_LIMIT: "5" });
    const sandbox = await stocked(100, { instances: INSTANCES });
    await expectProblem(
      429,
      "rate_limited",
      sandbox.post("/v1/volleys", { requests: purchases(20) }),
    );
    assert.ok((await volley(sandbox, purchases(9))).every(({ status }) => status === 200));
    const replies = await times(15, () => sandbox.post("/v1/stock/tea/decrease", { quantity: 1 }));
    assert.equal(replies.filter(({ status }) => status === 200).length, 10);
    assert.equal(replies.filter(({ body }) => body.code === "rate_limited").length, 5);
    assert.equal(await onHand(api), 3);
  });

  test("only so many are open, however many ask at once", async () => {
    const replies = await times(8, () => api.post("/v1/sandboxes", { strategy: "none" }));
    assert.deepEqual(
      replies.map(({ status }) => status).sort(),
      [201, 201, 201, 429, 429, 429, 429, 429],
    );
  });

  test("a sandbox ends", async () => {
    await host.restart({
      SANDBOXES: "unlimited",
      SANDBOX_REQUESTS: undefined,
      SANDBOX_LIMIT: undefined,
      SANDBOX_LIFE_SECONDS: "1",
    });
    const sandbox = await api.sandbox({ strategy: "none" });
    await until("the sandbox to end", async () => (await sandbox.get("/v1/stock")).status !== 200);
    await expectProblem(401, "unauthorized", sandbox.get("/v1/stock"), /sandbox has expired/);
  });
});
