// Tokens, tenants, other sites' pages, and what each request leaves in headers and logs.
import assert from "node:assert/strict";
import { after, describe, test } from "node:test";

import { Api, startHost, until } from "../support/index.ts";
import { expectProblem, expectStatus, logged, OWN_LOCKS } from "./helpers.js";

const OPEN_PATHS = ["/docs", "/health", "/openapi.json", "/v1/sandboxes", "/v1/strategies"];

const vars = {
  API_TOKEN: "old-secret",
  API_TOKEN_NEXT: "new-secret\n",
  LOCKS_TOKEN: "locks-secret",
  CORS_ORIGINS: ["https://Shop.example/", "https://admin.example"],
  LOG_REQUESTS: "true",
};
const host = await startHost({ vars });
const { api } = host;
after(() => host.stop());

describe("tokens", () => {
  test("two are valid at once, and open the same data", async () => {
    await expectStatus(200, api.put("/v1/stock/shared", { quantity: 4 }));
    const stock = await expectStatus(200, new Api(host.url, "new-secret").get("/v1/stock/shared"));
    assert.equal(stock.on_hand, 4);
  });

  test("every route but five refuses any other", async () => {
    for (const token of [undefined, "old-secre", "sandbox_0"]) {
      assert.deepEqual(await pathsOpenTo(token), OPEN_PATHS);
    }
  });

  test("LOCKS_TOKEN opens the deployment's locks, and nothing else", async () => {
    const locks = ["acquire", "queue", "release", "renew"].map(
      (verb) => `/v1/locks/{name}/${verb}`,
    );
    const open = [
      ...OPEN_PATHS,
      ...locks,
      "/v1/locks/batch",
      "/v1/locks/names",
      "/v1/locks/{name}",
    ];
    assert.deepEqual(await pathsOpenTo("locks-secret"), open.sort());
    const browser = new Api(host.url, "locks-secret");
    await expectStatus(200, browser.post("/v1/locks/editor/acquire", { lease_ms: 600_000 }));
    await expectProblem(401, "unauthorized", browser.request("DELETE", "/v1/locks/editor"));
    await expectProblem(409, "lock_busy", api.post("/v1/locks/editor/acquire", { wait_ms: 0 }));
  });
});

async function pathsOpenTo(token) {
  const { paths } = await expectStatus(200, api.get("/openapi.json"));
  const open = [];
  for (const [template, operations] of Object.entries(paths)) {
    for (const method of Object.keys(operations)) {
      const path = template.replace(/{\w+}/, "shared");
      const { status } = await new Api(host.url, token).request(method.toUpperCase(), path);
      if (status !== 401) open.push(template);
    }
  }
  return open.sort();
}

describe("no token reaches another tenant's", async () => {
  const tenants = [
    api,
    await api.sandbox({ strategy: "batched" }),
    await api.sandbox({ strategy: OWN_LOCKS }),
  ];

  test("rows", async () => {
    for (const [index, owner] of tenants.entries()) {
      const name = `own-${index}`;
      const slot = {
        resource: name,
        customer: name,
        start: "2030-01-01T09:00:00Z",
        end: "2030-01-01T10:00:00Z",
      };
      await expectStatus(200, owner.put(`/v1/stock/${name}`, { quantity: 5 }));
      await expectStatus(200, owner.put(`/v1/prices/${name}`, { price: "1" }));
      await expectStatus(201, owner.post("/v1/accounts", { id: name, balance: "5" }));
      const order = { account: name, symbol: name, side: "buy", quantity: "1" };
      await expectStatus(201, owner.post("/v1/orders", order));
      const hold = await expectStatus(
        201,
        owner.post("/v1/holds", { lines: [{ sku: name, quantity: 1 }] }),
      );
      const reservation = await expectStatus(201, owner.post("/v1/reservations", slot));

      for (const other of tenants.filter((tenant) => tenant !== owner)) {
        const attempts = [
          other.get(`/v1/stock/${name}`),
          other.get(`/v1/stock/${name}/movements`),
          other.get(`/v1/prices/${name}`),
          other.get(`/v1/accounts/${name}`),
          other.get(`/v1/holds/${hold.id}`),
          other.get(`/v1/reservations/${reservation.id}`),
          other.post(`/v1/stock/${name}/decrease`, { quantity: 1 }),
          other.post(`/v1/holds/${hold.id}/confirm`),
          other.post(`/v1/reservations/${reservation.id}/cancel`),
          other.post("/v1/orders", order),
        ];
        for (const attempt of attempts) await expectProblem(404, "not_found", attempt);
        for (const list of ["/v1/stock", "/v1/reservations", "/v1/orders"]) {
          assert.doesNotMatch(JSON.stringify(await other.listAll(list)), new RegExp(name));
        }
      }
    }
  });

  test("locks", async () => {
    const take = (tenant) =>
      tenant.post("/v1/locks/door/acquire", { owner: "me", wait_ms: 0, lease_ms: 600_000 });
    const { lease } = await expectStatus(200, take(api));
    for (const other of tenants.slice(1)) {
      assert.deepEqual((await other.get("/v1/locks/door")).body.holders, []);
      assert.deepEqual((await other.post("/v1/locks/names", { prefix: "" })).body.names ?? [], []);
      assert.deepEqual((await other.request("DELETE", "/v1/locks/door")).body.ended, []);
      await expectProblem(409, "lease_lost", other.post("/v1/locks/door/release", { lease }));
      await expectStatus(
        200,
        other.post("/v1/locks/door/acquire", { wait_ms: 0, lease_ms: 600_000 }),
      );
    }
    await expectStatus(200, api.post("/v1/locks/door/release", { lease }));
  });

  test("idempotency records", async () => {
    for (const [index, tenant] of tenants.entries()) {
      const reply = await tenant.put(
        "/v1/stock/keyed",
        { quantity: index },
        { "idempotency-key": "same" },
      );
      assert.equal((await expectStatus(200, reply)).on_hand, index);
      assert.equal(reply.headers.get("idempotent-replayed"), null);
    }
    const again = await api.put("/v1/stock/keyed", { quantity: 0 }, { "idempotency-key": "same" });
    assert.equal(again.headers.get("idempotent-replayed"), "true");
  });
});

describe("CORS", () => {
  const preflight = (origin) =>
    new Api(host.url).request("OPTIONS", "/v1/holds", undefined, {
      origin,
      "access-control-request-method": "POST",
    });

  test("a listed origin may call, and may read errors too", async () => {
    const origin = "https://shop.example";
    const { status, headers } = await preflight(origin);
    assert.deepEqual([status, headers.get("access-control-allow-origin")], [204, origin]);
    assert.match(headers.get("access-control-allow-headers"), /authorization.*idempotency-key/);
    const refused = await new Api(host.url).get("/v1/stock", { origin });
    assert.deepEqual(
      [refused.status, refused.headers.get("access-control-allow-origin")],
      [401, origin],
    );
  });

  test("any other may not", async () => {
    for (const origin of ["https://shop.example.org", "http://shop.example", "null"]) {
      const { headers } = await preflight(origin);
      assert.equal(headers.get("access-control-allow-origin"), null);
      assert.match(headers.get("vary"), /origin/i);
    }
  });
});

test("a write has a request id, Server-Timing and one log line without secrets", async () => {
  const { headers, body } = await api.put("/v1/stock/seen", { quantity: 1 });
  assert.equal(body.trace, undefined);
  assert.match(headers.get("server-timing"), /load;dur=\d+.*commit;dur=\d+.*total;dur=\d+$/);
  const id = headers.get("x-request-id");
  const line = await until("the log line", () =>
    logged(host, "request").find((line) => line.request_id === id),
  );
  assert.deepEqual([line.method, line.path, line.status], ["PUT", "/v1/stock/seen", 200]);
  assert.doesNotMatch(host.logs.join(), /secret|sandbox_/);
});

test("a caller's own request id is kept", async () => {
  const { headers } = await api.get("/v1/stock", { "x-request-id": "checkout-17" });
  assert.equal(headers.get("x-request-id"), "checkout-17");
});
