// What differs between a hosted Worker and a local one: who can call it, and its limit on CPU.
import assert from "node:assert/strict";
import { once } from "node:events";
import { request } from "node:http";
import { json } from "node:stream/consumers";
import { after, describe, test } from "node:test";

import { unstable_readConfig } from "wrangler";

import { expectProblem, expectStatus } from "../api/helpers.js";
import { Api, fromRoot, Worker } from "../support/index.ts";

// Local workerd has no limit on CPU, but its process.exit() stops a script as the limit does: at
// once, with no finally block run and with the waiting microtasks dropped.
const prelude = `
  import { exit } from "node:process";
  const { get } = Object.getOwnPropertyDescriptor(Request.prototype, "url");
  Object.defineProperty(Request.prototype, "url", {
    get() {
      return get.call(this).endsWith("?stop") ? exit() : get.call(this);
    },
  });
`;
const worker = await Worker.start({ prelude, vars: { LOCKS_TOKEN: "a-real-secret" } });
after(() => worker.stop());

test("Cloudflare's own logs keep no query", () => {
  const { observability } = unstable_readConfig({ config: fromRoot("wrangler.toml") });
  assert.equal(observability.redact_query_string, true);
});

describe("the settings of .env", () => {
  /** Unlike fetch, this can name any host. It connects to the local Worker all the same. */
  async function post(path, body, headers) {
    const sent = request(worker.directUrl + path, { method: "POST", headers });
    const [response] = await once(sent.end(JSON.stringify(body)), "response");
    return { status: response.statusCode, body: await json(response) };
  }
  const write = (headers) =>
    post(
      "/v1/accounts",
      { id: crypto.randomUUID(), balance: "1" },
      { authorization: "Bearer dev", ...headers },
    );
  const openSandbox = (headers) => post("/v1/sandboxes", { strategy: "none" }, headers);

  for (const headers of [
    { host: "localhost:8787" },
    { host: "shop.localhost", "cf-connecting-ip": "127.0.0.1" },
    { host: "[::1]:8787", "cf-connecting-ip": "::1" },
  ]) {
    test(`work for ${JSON.stringify(headers)}`, async () => {
      await expectStatus(201, write(headers));
      await expectStatus(201, openSandbox(headers));
    });
  }

  for (const headers of [
    { host: "fencepost.shop.example" },
    { host: "localhost.shop.example" },
    { host: "localhost", "cf-connecting-ip": "203.0.113.7" },
  ]) {
    test(`open nothing for ${JSON.stringify(headers)}, and other settings still apply`, async () => {
      assert.match((await expectStatus(401, write(headers))).detail, /loopback/);
      await expectStatus(404, openSandbox(headers));
      const authorization = "Bearer a-real-secret";
      await expectStatus(
        200,
        post(`/v1/locks/${headers.host}/acquire`, {}, { ...headers, authorization }),
      );
    });
  }
});

test("after a request is stopped at its CPU limit, the isolate serves on and keeps its locks", async () => {
  const api = new Api(worker.directUrl, "dev");
  const { lease } = await expectStatus(200, api.post("/v1/locks/a/acquire", { lease_ms: 600_000 }));
  for (const quantity of [1, 2]) {
    await expectStatus(200, api.put("/v1/stock/tea", { quantity }));
    const stopped = await api.get("/v1/stock?stop").catch(() => ({ status: 500 }));
    assert.equal(stopped.status, 500);
    assert.equal((await expectStatus(200, api.get("/v1/stock/tea"))).on_hand, quantity);
    await expectProblem(409, "lock_busy", api.post("/v1/locks/a/acquire", { wait_ms: 0 }));
  }
  await expectStatus(200, api.post("/v1/locks/a/release", { lease }));
});
