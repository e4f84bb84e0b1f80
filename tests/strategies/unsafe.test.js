// The strategies that exist to be seen failing, each by its own mechanism.
import assert from "node:assert/strict";
import { test } from "node:test";

import { until } from "../support/index.ts";
import { openSandbox, SERVERS, startRig } from "./rig.js";
import {
  buyers,
  chair,
  comesOutRight,
  orders,
  setStock,
  shelf,
  stock,
  tally,
} from "./scenarios.js";

const { databases, startWorker } = await startRig({ redis: 1 });
const worker = await startWorker({ peer: true });

/** A race can be missed on a slow machine, so it is run until it shows. */
function untilItShows(settings, shows) {
  return until("the race to show", async () =>
    shows(await openSandbox(worker, { work_ms: 100, lease_ms: undefined, ...settings })),
  );
}

const span = ({ body }, name) => body.trace.spans.findLast((span) => span.name === name);

/** The pairs of buyers who both paid for one unit, having read the same stock. */
async function lostUpdates(api) {
  await setStock(api, "tea", 10);
  const replies = await buyers([api], "tea", 4);
  assert.deepEqual(tally(replies), { 200: 4 });
  const pairs = replies.flatMap((first) =>
    replies
      .filter((second) => second !== first && second.body.on_hand === first.body.on_hand)
      .map((second) => [first, second]),
  );
  const { left, sold } = await shelf(api, "tea");
  return left + sold > 10 ? pairs : [];
}

for (const database of ["d1", ...SERVERS]) {
  test(`none oversells, double-books and overdraws on ${database}`, async () => {
    const breaks = (scenario, isBroken) =>
      untilItShows({ strategy: "none", database }, async (api) =>
        isBroken((await scenario([api])).actual),
      );
    await breaks(
      (apis) => stock(apis, { units: 10, demand: 15 }),
      ({ sold }) => sold > 10,
    );
    await breaks(chair, ({ overlapping }) => overlapping.stored > 1);
    await breaks(orders, ({ stored, balance }) => stored === 30 && Number(balance) > 2000);
  });
}

test("mutex holds on one instance, and loses updates between two", async () => {
  const alone = await openSandbox(worker, { strategy: "mutex", work_ms: 20 });
  await comesOutRight(stock([alone], { units: 10, demand: 15 }));

  await untilItShows({ strategy: "mutex", instances: 2 }, async (api) =>
    (await lostUpdates(api)).some(
      ([first, second]) => first.body.trace.instance !== second.body.trace.instance,
    ),
  );
});

test("early-unlock lets the next holder read before the commit", async () => {
  await untilItShows({ strategy: "early-unlock" }, async (api) =>
    (await lostUpdates(api)).some(
      ([first, second]) =>
        span(first, "release").start_ms <= span(second, "load").start_ms &&
        span(second, "load").start_ms < span(first, "commit").end_ms,
    ),
  );
});

test("expired-lease lets a second holder in while the first still works", async () => {
  await untilItShows({ strategy: "expired-lease" }, async (api) =>
    (await lostUpdates(api)).some(
      ([first, second]) =>
        span(first, "wait").end_ms < span(second, "wait").end_ms &&
        span(second, "wait").end_ms < span(first, "release").start_ms,
    ),
  );
});

for (const [database, code] of Object.entries({ postgres: "40P01", mysql: "1213" })) {
  test(`share-lock deadlocks on ${database}, and the victim writes nothing`, async () => {
    const victim = await untilItShows({ strategy: "share-lock", database }, async (api) => {
      await setStock(api, "tea", 10);
      const replies = await buyers([api], "tea", 2);
      const sold = tally(replies)[200];
      assert.deepEqual(await shelf(api, "tea"), { left: 10 - sold, sold });
      return replies.find(({ status }) => status !== 200);
    });
    assert.deepEqual([victim.status, victim.body.code], [503, "deadlock"]);
    assert.equal(victim.body.database_error.code, code);
    assert.match(victim.body.database_error.message, /deadlock/i);
    await databases[database].untilUnused();
  });
}
