// What differs between the databases, and must not show: text, pools, isolation and limits.
import assert from "node:assert/strict";
import { test } from "node:test";

import { holdAtCommit, openSandbox, SERVERS, startRig } from "./rig.js";
import {
  assertNoCommitRefused,
  buy,
  buyers,
  chair,
  comesOutRight,
  ok,
  setStock,
  shelf,
  stock,
  tally,
} from "./scenarios.js";

const { backends, databases, startWorker, startProxiedWorker } = await startRig({ redis: 1 });
const { worker, proxies } = await startProxiedWorker();

const SEED = Number(process.env.SEED ?? 1);
/** A new name may not have these. */
const INVISIBLE = /[\p{Default_Ignorable_Code_Point}\p{White_Space}\u2800\ufff9-\ufffc]/u;

/** Identifiers, each with the near misses that a collation or an escape could confuse with it. */
function identifiers(seed) {
  let state = seed;
  const below = (limit) => (state = (state * 48271) % 2147483647) % limit;
  const awkward = [..."'\"`\\%_?$;:,{}/#&+. aAßéİı"];
  const character = () =>
    below(2)
      ? awkward[below(awkward.length)]
      : String.fromCodePoint(0xa0 + below(0x1ff00))
          .toWellFormed()
          .replace(INVISIBLE, "_");
  const stems = Array.from(
    { length: 6 },
    () => `é${Array.from({ length: 1 + below(12) }, character).join("")}`,
  );
  const variants = stems.flatMap((stem) => [
    stem,
    `${stem} `,
    stem.toUpperCase(),
    stem.normalize("NFD"),
  ]);
  const longest = "🔒".repeat(199);
  return [
    ...new Set([
      ...variants,
      "\\'; DROP TABLE stock; --",
      "7",
      "007",
      "null",
      `${longest}a`,
      `${longest}A`,
    ]),
  ];
}

for (const [database, strategy] of [
  ["d1", "sql-lease"],
  ["postgres", "named-lock"],
  ["mysql", "sql-lease"],
]) {
  test(`any identifier comes back from ${database} unchanged and distinct (SEED=${SEED})`, async () => {
    const api = await openSandbox(worker, { strategy, database });
    const names = identifiers(SEED);
    const slot = { start: "2040-01-01T00:00:00Z", end: "2040-01-02T00:00:00Z" };
    await Promise.all(
      names.map(async (name, quantity) => {
        await ok(api.put(`/v1/stock/${encodeURIComponent(name)}`, { quantity, if_version: 0 }));
        await ok(api.post("/v1/reservations", { resource: name, customer: name, ...slot }));
      }),
    );
    // One command with many keys is written by other statements than one with a single key.
    const lines = names.slice(1).map((sku) => ({ sku, quantity: 1 }));
    await ok(api.post("/v1/holds", { lines }));

    const { items } = await ok(api.get("/v1/stock"));
    assert.deepEqual(
      new Map(items.map(({ sku, on_hand, held }) => [sku, [on_hand, held]])),
      new Map(names.map((name, quantity) => [name, [quantity, Math.min(quantity, 1)]])),
    );
    for (const name of names) {
      const found = await ok(api.get(`/v1/reservations?customer=${encodeURIComponent(name)}`));
      assert.deepEqual(
        found.items.map(({ resource }) => resource),
        [name],
      );
    }
  });
}

for (const database of ["d1", ...SERVERS]) {
  test(`a page on ${database} ends at 2 MiB of metadata, and the next goes on from there`, async () => {
    const api = await openSandbox(worker, { strategy: "batched", database });
    // 16 KiB of JSON, in half as many characters.
    const metadata = { a: "é".repeat(8188) };
    const minute = (count) => new Date(Date.UTC(2040, 0, 1, 0, count));
    for (let at = 0; at < 131; at += 1) {
      const slot = { resource: "hall", start: minute(at), end: minute(at + 1), customer: "ann" };
      await ok(api.post("/v1/reservations", { ...slot, metadata: at === 0 ? null : metadata }));
    }
    for (const order of ["start", "id"]) {
      const list = `/v1/reservations?order=${order}&limit=1000`;
      const first = await ok(api.get(list));
      const rest = await ok(api.get(`${list}&cursor=${first.next ?? ""}`));
      const ids = new Set([...first.items, ...rest.items].map(({ id }) => id));
      assert.deepEqual([first.items.length, ids.size, rest.next], [129, 131, null]);
    }
  });
}

for (const database of SERVERS) {
  for (const strategy of ["pessimistic", "named-lock"]) {
    test(`a ${strategy} waiter on ${database} decides on what the holder wrote, not on an old snapshot`, async (t) => {
      // MySQL's default is this level already.
      const level = (setting) => databases.postgres.query(`ALTER DATABASE fencepost ${setting}`);
      await level("SET default_transaction_isolation = 'repeatable read'");
      t.after(() => level("RESET ALL"));
      const api = await openSandbox(worker, { strategy, database });
      await setStock(api, "tea", 10);

      const commit = holdAtCommit(proxies[database], "requests");
      const holder = buy(api, "tea");
      await commit.reached;
      const waiter = buy(api, "tea");
      await databases[database].untilOneWaits();
      commit.release();

      const replies = await Promise.all([holder, waiter]);
      assert.deepEqual(
        replies.map(({ body }) => body.on_hand),
        [9, 8],
      );
      assertNoCommitRefused(replies);
    });
  }
}

test("behind Hyperdrive, named-lock is refused with the reason and row locks work", async () => {
  const pooled = await startWorker({
    vars: { POSTGRES_URL: undefined, MYSQL_URL: undefined },
    hyperdrives: {
      HYPERDRIVE_POSTGRES: backends.postgres.url,
      HYPERDRIVE_MYSQL: backends.mysql.url,
    },
  });
  const { items } = await ok(pooled.api.get("/v1/strategies"));
  const namedLock = items.find(({ name }) => name === "named-lock");
  assert.deepEqual(namedLock.databases, []);
  assert.match(namedLock.reason, /pool/);

  for (const database of SERVERS) {
    await assert.rejects(openSandbox(pooled, { strategy: "named-lock", database }), /pool/);
    const apis = [await openSandbox(pooled, { strategy: "pessimistic", database })];
    assertNoCommitRefused(await comesOutRight(stock(apis, { units: 10, demand: 15 })));
    assertNoCommitRefused(await comesOutRight(chair(apis)));
  }
});

test("with 10 connections for 50 buyers", async (t) => {
  await databases.postgres.query("CREATE USER shop PASSWORD 'shop' CONNECTION LIMIT 10");
  await databases.postgres.query("GRANT ALL ON ALL TABLES IN SCHEMA public TO shop");
  await databases.mysql.query("CREATE USER shop IDENTIFIED BY 'shop' WITH MAX_USER_CONNECTIONS 10");
  await databases.mysql.query("GRANT ALL ON fencepost.* TO shop");
  const asShop = ({ url }) => url.replace("fencepost:fencepost", "shop:shop");
  await worker.restart({
    POSTGRES_URL: asShop(proxies.postgres),
    MYSQL_URL: asShop(proxies.mysql),
  });

  for (const database of SERVERS) {
    await t.test(`redis-pessimistic serves them all on ${database}`, async () => {
      const api = await openSandbox(worker, {
        strategy: "redis-pessimistic",
        database,
        work_ms: 10,
      });
      await setStock(api, "tea", 50);
      assert.deepEqual(tally(await buyers([api], "tea", 50)), { 200: 50 });
      await databases[database].untilUnused();
    });

    await t.test(`pessimistic turns some away cleanly on ${database}`, async () => {
      const api = await openSandbox(worker, { strategy: "pessimistic", database });
      await setStock(api, "tea", 50);
      const commit = holdAtCommit(proxies[database], "requests");
      const sent = Array.from({ length: 50 }, () => buy(api, "tea"));
      const [turnedAway] = await Promise.all([Promise.race(sent), commit.reached]);
      commit.release();
      assert.ok(turnedAway.headers.has("retry-after"));

      const { 200: sold, unavailable } = tally(await Promise.all(sent));
      assert.ok(unavailable > 0);
      assert.equal(sold + unavailable, 50);
      await databases[database].untilUnused();
      assert.deepEqual(await shelf(api, "tea"), { left: 50 - sold, sold });
    });
  }
});
