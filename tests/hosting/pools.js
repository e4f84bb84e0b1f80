// Behind Hyperdrive: its cache, the settings that it loses, and its own errors.
import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { connectToPostgres } from "../../scripts/lib/connections.ts";
import { expectProblem } from "../api/helpers.js";
import { buy, buyers, ok, setStock, shelf, tally } from "../strategies/scenarios.js";
import { admin, pools, SERVERS, worker } from "./rig.js";

const open = (database, strategy = "optimistic") =>
  worker.api.sandbox({ strategy, database, wait_ms: 120_000, lease_ms: 120_000 });

/** Sets the level that new connections start with, until the test ends. */
async function defaultTo(t, database, level) {
  const set = (level) =>
    admin[database].query(
      database === "mysql"
        ? `SET GLOBAL TRANSACTION ISOLATION LEVEL ${level ?? "REPEATABLE READ"}`
        : `ALTER DATABASE fencepost SET default_transaction_isolation = '${level ?? "READ COMMITTED"}'`,
    );
  await set(level);
  t.after(() => set());
}

/**
 * Runs a round for each place between the queries of a request. A round calls `race`, which runs
 * its request with the whole of its rival in that place, and gives both replies.
 */
async function inEveryOrder(pool, round) {
  for (let place = 0, isLast = false; !isLast; place += 1) {
    await round(`item-${place}`, async (request, rival) => {
      let [queries, rivalsReply] = [0, undefined];
      pool.onStatement = async (sql) => {
        if (sql.startsWith("INSERT")) pool.onStatement = undefined;
        if (!/^(WITH|SELECT)/.test(sql) || queries++ < place) return;
        pool.onStatement = undefined;
        rivalsReply = await rival();
      };
      const reply = await request();
      pool.onStatement = undefined;
      isLast = !rivalsReply;
      assert.ok(place > 0 || !isLast, "the request makes no query");
      return [reply, rivalsReply ?? (await rival())];
    });
  }
}

test("the proxy does cache an ordinary query", async () => {
  const client = await connectToPostgres(pools.postgres.url);
  const ask = () => client.query("SELECT gen_random_uuid()");
  assert.deepEqual(await ask(), await ask());
  await client.end();
});

for (const database of SERVERS) {
  const pool = pools[database];

  describe(`${database} behind Hyperdrive`, () => {
    for (const strategy of ["batched", "pessimistic", "sql-lease"]) {
      test(`no read or write under ${strategy} is served from the cache`, async () => {
        const api = await open(database, strategy);
        pool.cacheHits = 0;
        await setStock(api, "tea", 2);
        for (const left of [1, 0]) {
          await ok(buy(api, "tea"));
          assert.deepEqual(await shelf(api, "tea"), { left, sold: 2 - left });
        }
        await expectProblem(409, "insufficient_stock", buy(api, "tea"));
        assert.equal(pool.cacheHits, 0);
      });
    }

    test("no route that reads is served from the cache", async () => {
      const api = await open(database);
      const { paths } = await ok(api.get("/openapi.json"));
      const routes = Object.keys(paths).filter((path) => paths[path].get && path.startsWith("/v1"));
      pool.cacheHits = 0;
      for (const path of [...routes, ...routes]) {
        assert.ok((await api.get(path.replace(/{\w+}/, "tea"))).status < 500, path);
      }
      assert.equal(pool.cacheHits, 0);
    });

    describe("on a server that defaults to READ COMMITTED", () => {
      test("the last unit is sold once", async (t) => {
        await defaultTo(t, database, "READ COMMITTED");
        const api = await open(database);
        await inEveryOrder(pool, async (sku, race) => {
          await setStock(api, sku, 1);
          const purchase = () => buy(api, sku);
          assert.deepEqual(tally(await race(purchase, purchase)), {
            200: 1,
            insufficient_stock: 1,
          });
        });
      });

      test("units whose hold has expired are neither refused nor shown as held", async (t) => {
        await defaultTo(t, database, "READ COMMITTED");
        const api = await open(database);
        for (const request of [buy, (api, sku) => api.get(`/v1/stock/${sku}`)]) {
          await inEveryOrder(pool, async (sku, race) => {
            await setStock(api, sku, 5);
            await ok(api.post("/v1/holds", { lines: [{ sku, quantity: 5 }] }));
            await admin[database].query("UPDATE hold_lines SET expires_at = 1");
            const [reply] = await race(
              () => request(api, sku),
              () => buy(api, sku),
            );
            assert.equal((await ok(reply)).held, 0);
          });
        }
      });

      test("an account is never seen halfway through an order", async (t) => {
        await defaultTo(t, database, "READ COMMITTED");
        const api = await open(database);
        await ok(api.put("/v1/prices/gold", { price: "1" }));
        await inEveryOrder(pool, async (account, race) => {
          await ok(api.post("/v1/accounts", { id: account, balance: "5" }));
          const order = { account, symbol: "gold", side: "buy", quantity: "2" };
          const [{ body }] = await race(
            () => api.get(`/v1/accounts/${account}`),
            () => ok(api.post("/v1/orders", order)),
          );
          assert.equal(Number(body.balance) + Number(body.holdings[0]?.quantity ?? 0), 5);
        });
      });
    });

    test("a server that defaults to SERIALIZABLE serves a crowd", async (t) => {
      await defaultTo(t, database, "SERIALIZABLE");
      const api = await open(database);
      await setStock(api, "tea", 3);
      assert.deepEqual(tally(await buyers([api], "tea", 5)), { 200: 3, insufficient_stock: 2 });
    });

    test("a server that defaults to READ UNCOMMITTED shows nothing uncommitted", async (t) => {
      const api = await open(database);
      await setStock(api, "dirty", 1);
      await defaultTo(t, database, "READ UNCOMMITTED");
      await admin[database].query("BEGIN; UPDATE stock SET on_hand = 9 WHERE sku = 'dirty'");
      const reply = await api.get("/v1/stock/dirty");
      await admin[database].query("ROLLBACK");
      if (database === "postgres") assert.equal((await ok(reply)).on_hand, 1);
      else await expectProblem(503, "unavailable", reply, /READ UNCOMMITTED/);
    });

    for (const refused of [/^(BEGIN|START TRANSACTION)(?!.*READ ONLY)/, /^INSERT INTO movements/]) {
      test(`when the pool itself refuses ${refused}, nothing is written`, async () => {
        const api = await open(database);
        await setStock(api, "tea", 5);
        pool.onStatement = (sql) => refused.test(sql) && "no connection is free";
        const reply = await buy(api, "tea");
        pool.onStatement = undefined;
        assert.deepEqual(await shelf(api, "tea"), { left: 5, sold: 0 });
        await expectProblem(503, "unavailable", reply, /no connection is free/);
      });
    }
  });
}
