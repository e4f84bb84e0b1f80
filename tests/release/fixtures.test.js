// What the release stored opens whole, through the public interfaces alone.
import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";

import { Api } from "../support/index.ts";
import { currentBuild } from "./builds.ts";
import { statusOf } from "./client.ts";
import { DATABASES, Deployment, PROTOCOLS } from "./deployment.ts";
import { load } from "./fixtures.ts";
import { send } from "./shop.ts";
import { copyObject, standIn, upgrade, writeRedis, writeTables } from "./storage.ts";

// Locks are loaded this far ahead of the clock. So no waiter falls silent during the test, and a
// fence rises only if the stored one was read.
const AHEAD_MS = 600_000;

const current = await currentBuild();
const deployment = await Deployment.start(standIn);
after(() => deployment.stop());

/** `actual`, without the fields that were added after `recorded` was written. */
function asRecorded(actual, recorded) {
  if (Array.isArray(actual)) return actual.map((item, at) => asRecorded(item, recorded?.[at]));
  if (!(actual instanceof Object && recorded instanceof Object)) return actual;
  const fields = Object.keys(recorded);
  return Object.fromEntries(fields.map((name) => [name, asRecorded(actual[name], recorded[name])]));
}

async function checkReplays(api, { writes }) {
  for (const write of writes) {
    const { status, headers, body } = await send(api, write);
    assert.deepEqual(
      [write.key, status, headers.get("idempotent-replayed"), asRecorded(body, write.answer)],
      [write.key, write.status, "true", write.answer],
    );
  }
}

async function checkLocks(store, { leases, statuses }) {
  const client = await deployment.client(current, store);
  for (const { name, ...status } of statuses) {
    await assert.rejects(client.acquire([name], { waitMs: 0 }), { code: "busy" }, name);
    assert.deepEqual(await statusOf(client, name), status, name);
  }

  const lastFences = {};
  for (const { lease, fences } of leases) {
    const lock = await client.resume(lease);
    assert.deepEqual({ ...lock.fences }, fences);
    await lock.extend(7_200_000);
    await lock.release();
    Object.assign(lastFences, fences);
  }

  for (const { name, waiting } of statuses) {
    if (waiting) {
      // They asked for 5 permits, for 4, for an exclusive lock and for a shared one.
      const { holders, waiting } = await statusOf(client, name);
      const [first, second] = holders.toSorted((a, b) => a.fence - b.fence);
      assert.deepEqual([first.permits, second.permits, holders.length, waiting], [5, 4, 2, 2]);
      assert.ok(first.fence > lastFences[name], `the fence of ${name} fell`);
    } else {
      const { fences } = await client.acquire([name], { waitMs: 0 });
      assert.ok(
        store === "redlock" || fences[name] > lastFences[name],
        `the fence of ${name} fell`,
      );
    }
  }
  await deployment.closeClients();
}

for (const store of [...PROTOCOLS, "redlock"]) {
  test(`${store}: holders hold, waiters keep their order and fences rise`, async () => {
    const fixture = load(`locks-${store}`, AHEAD_MS);
    for (const [index, values] of Object.entries(fixture.nodes)) {
      await writeRedis(deployment.redis[index], values, AHEAD_MS);
    }
    await checkLocks(store, fixture);
  });
}

describe("Durable Objects", () => {
  const fixture = load("locks-service", AHEAD_MS);
  before(async () => {
    for (const { name, ...state } of fixture.objects) await copyObject(deployment, name, state);
    await deployment.deploy(current.code);
  });

  test("holders hold, waiters keep their order and fences rise", () =>
    checkLocks("service", fixture));

  test("a lease from /v1/locks keeps others out, renews and releases", async () => {
    const { lease, fence } = fixture.ticket;
    const post = async (verb, body) =>
      (await deployment.worker.api.post(`/v1/locks/ticket/${verb}`, body)).body;
    assert.equal((await post("acquire", { wait_ms: 0 })).code, "lock_busy");
    assert.equal((await post("renew", { lease })).fence, fence);
    assert.equal((await post("release", { lease })).fence, fence);
    assert.ok((await post("acquire", { wait_ms: 0 })).fence > fence);
  });
});

for (const database of DATABASES) {
  describe(database, () => {
    const shop = load(`shop-${database}`);
    const locks = load(`locks-${database}`, AHEAD_MS);
    const sandbox = database === "d1" ? load("sandbox-d1.json.gz") : undefined;
    const idOf = (key) => shop.writes.find((write) => write.key === key).answer.id;
    const get = async (path) => (await deployment.worker.api.get(path)).body;
    const post = async (path, body) => (await deployment.worker.api.post(path, body)).body;

    before(async () => {
      const tables = [shop.tables, locks.tables, sandbox?.tables ?? {}];
      await writeTables(deployment, database, shop.schema, ...tables);
      await upgrade(deployment, database);
      if (database !== "d1") await deployment.deploy(current.code, { DATABASE: database });
    });

    test("every stored key replays its answer", () => checkReplays(deployment.worker.api, shop));

    test("every row reads as it did, and every cursor leads to the same page", async () => {
      // New cursors may be spelled differently.
      const blurred = (page) => ({ ...page, next: Boolean(page.next) });
      for (const { path, answer } of shop.reads) {
        assert.deepEqual(blurred(asRecorded(await get(path), answer)), blurred(answer), path);
      }
    });

    test("a live hold keeps its units and confirms, and an expired one does neither", async () => {
      const buy = (sku, quantity) => post(`/v1/stock/${sku}/decrease`, { quantity });
      const confirm = (key) => post(`/v1/holds/${idOf(key)}/confirm`);
      assert.equal((await buy("cups", 9)).code, "insufficient_stock");
      assert.equal((await confirm("live-hold")).status, "confirmed");
      assert.partialDeepStrictEqual(await get("/v1/stock/cups"), { on_hand: 8, held: 0 });
      assert.equal((await confirm("expired-hold")).current_status, "expired");
      assert.partialDeepStrictEqual(await buy("pots", 5), { on_hand: 0, held: 0 });
      assert.partialDeepStrictEqual(await buy("lids", 4), { on_hand: 0, held: 0 });
    });

    test("live reservations keep their slots, and the others leave them free", async () => {
      const outcomes = [];
      for (const hour of [1, 2, 3, 4, 5, 6, 9]) {
        const [start, end] = [10, 20].map((minute) => `2100-01-01T0${hour}:${minute}:00Z`);
        const asked = { resource: "attic", start, end, customer: "cy" };
        if (!(await post("/v1/reservations", asked)).id) outcomes.push(hour);
      }
      assert.deepEqual(outcomes, [1, 2, 4, 9]);
      const confirmed = await post(`/v1/reservations/${idOf("booking-all")}/confirm`);
      assert.equal(confirmed.status, "confirmed");
    });

    test("an account sells what it bought, and its orders go on in order", async () => {
      const sell = (quantity) =>
        post("/v1/orders", { account: "ann", symbol: "GOLD", side: "sell", quantity });
      assert.equal((await sell("2.6")).code, "insufficient_holding");
      const { id } = await sell("2.5");
      assert.equal(Number((await get("/v1/accounts/ann")).balance), 1000.5);
      const { items } = await get("/v1/orders?account=ann");
      assert.deepEqual(
        items.map((order) => order.id),
        [...["buy", "sell", "buy-dust"].map(idOf), id],
      );
    });

    if (sandbox) {
      test("a sandbox's token opens its data, with rows of over 100 KB", async () => {
        const api = new Api(deployment.worker.url, sandbox.token);
        await checkReplays(api, sandbox);
        const { id, lines } = sandbox.writes.at(-1).answer;
        assert.deepEqual((await api.post(`/v1/holds/${id}/confirm`)).body.lines, lines);
        const left = (await api.listAll("/v1/stock")).map(({ on_hand }) => on_hand);
        assert.deepEqual(left, Array(lines.length).fill(0));
      });

      test("once migrated, those rows fit the statements of an export", async () => {
        const d1 = await deployment.worker.miniflare.getD1Database("DB");
        const [dump] = await d1.prepare("PRAGMA miniflare_d1_export(?,?,?);").bind(0, 0).raw();
        const longest = Math.max(...dump.map((statement) => Buffer.byteLength(statement)));
        assert.ok(longest <= 100_000, `a statement of ${longest} bytes`);
      });
    }

    test("lock rows: holders hold, waiters keep their order and fences rise", () =>
      checkLocks(database, locks));
  });
}

test("redis-lua sells exactly what there is beside the release's counts", async () => {
  await writeRedis(deployment.redis[0], load("counts").values, AHEAD_MS);
  await deployment.deploy(current.code, { DATABASE: "d1", STRATEGY: "redis-lua" });
  const buy = async (sku, quantity) =>
    (await deployment.worker.api.post(`/v1/stock/${sku}/decrease`, { quantity })).status;
  const statuses = [await buy("cups", 8), await buy("cups", 1), await buy("spoons", 1)];
  assert.deepEqual(statuses, [200, 409, 404]);
});
