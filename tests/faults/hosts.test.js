// Servers and a Worker on one database. `scripts/prove hosts` runs the races for longer.
import assert from "node:assert/strict";
import { test } from "node:test";

import { expectProblem, expectStatus } from "../api/helpers.js";
import { until } from "../support/index.ts";
import { onPostgres, onSqlite, race } from "./race.ts";

const acquire = ({ api }, name = "door") =>
  api.post(`/v1/locks/${name}/acquire`, { lease_ms: 600_000, wait_ms: 0 });
const release = ({ api }, { lease }) => api.post("/v1/locks/door/release", { lease });

async function started(context, starting) {
  const fleet = await starting;
  context.after(() => fleet.stop());
  return fleet;
}

async function crashAll(hosts) {
  await Promise.all(hosts.map((host) => host.crash()));
  for (const { api } of hosts) await until("a restart", () => api.get("/health").catch(() => {}));
}

/** No route of `host` that could grant a name does, whether or not that name is held. */
async function assertRefuses(host, keeper) {
  const terms = { lease_ms: 1000, capacity: 1, steal: false, enqueue: false, patience_ms: 0 };
  const operation = { acquire: { owner: "me", round: 0, ...terms } };
  for (const name of ["door", "unused"]) {
    for (const reply of [
      acquire(host, name),
      host.api.post(`/v1/locks/${name}/queue`, operation),
      host.api.post("/v1/locks/batch", { operations: [{ name, operation }] }),
    ]) {
      await expectProblem(503, "unavailable", reply, new RegExp(`a ${keeper} on this database`));
    }
  }
}

for (const [name, start] of Object.entries({
  "two servers and a Worker on PostgreSQL": onPostgres,
  "one server on SQLite": onSqlite,
})) {
  test(`through kills, no write is lost or doubled: ${name}`, async (context) => {
    const { violations, counts } = await race(await started(context, start()), 3);
    assert.deepEqual(violations, []);
    assert.ok(counts.unanswered > 0, JSON.stringify(counts));
  });
}

test("servers share their locks, and a Worker then refuses, after kills too", async (context) => {
  const { hosts } = await started(context, onPostgres());
  const [first, second, worker] = hosts;
  const held = await expectStatus(200, acquire(first));
  await assertRefuses(worker, "server");
  await crashAll(hosts);
  await assertRefuses(worker, "server");
  await expectProblem(409, "lock_busy", acquire(second));
  await expectStatus(200, release(second, held));
  assert.ok((await expectStatus(200, acquire(second))).fence > held.fence);
});

test("once a Worker has granted a lock, servers refuse, after kills too", async (context) => {
  const { hosts } = await started(context, onPostgres());
  const [first, second, worker] = hosts;
  await expectStatus(200, acquire(worker));
  await assertRefuses(first, "Worker");
  await crashAll(hosts);
  await assertRefuses(second, "Worker");
  await expectProblem(409, "lock_busy", acquire(worker));
});

test("of first requests that reach all three at once, one is granted", async (context) => {
  // Each claim of the locks waits until all three are under way.
  const meet = `CREATE SEQUENCE claims;
    CREATE FUNCTION meet() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
      PERFORM nextval('claims');
      WHILE (SELECT last_value FROM claims) < 3 LOOP PERFORM pg_sleep(0.01); END LOOP;
      RETURN NEW;
    END $$;
    CREATE TRIGGER meet BEFORE INSERT ON key_versions FOR EACH ROW EXECUTE FUNCTION meet()`;
  const { hosts } = await started(context, onPostgres(meet));
  const replies = await Promise.all(hosts.map((host) => acquire(host)));
  assert.match(
    replies.map(({ status }) => status).join(),
    /^(200,409,503|409,200,503|503,503,200)$/,
  );
});
