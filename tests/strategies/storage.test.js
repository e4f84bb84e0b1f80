// D1 stays within its limits: an export can be restored, and the sweep keeps up.
import assert from "node:assert/strict";
import { after, test } from "node:test";

import { unstable_splitSqlQuery } from "wrangler";

import { Worker } from "../support/index.ts";
import { ok } from "./scenarios.js";

const worker = await Worker.start({ vars: { SUBREQUEST_LIMIT: undefined } });
after(() => worker.stop());
const count = async (table) => (await worker.d1(`SELECT COUNT(*) AS n FROM ${table}`))[0].n;

test("the export of the largest rows can be restored", async (t) => {
  // An export doubles each apostrophe.
  const sku = (index) => `${index}${(index % 2 ? "🫖" : "'").repeat(197)}`;
  const items = Array.from({ length: 1000 }, (_, index) => ({ sku: sku(index), quantity: 1 }));
  const lines = items.slice(0, 500);
  const metadata = { note: "'".repeat(16_000) };
  const slot = { start: "2100-01-01T01:00:00Z", end: "2100-01-01T02:00:00Z" };
  const writes = Object.entries({
    import: ["/v1/imports/stock", { items }],
    hold: ["/v1/holds", { lines }],
    booking: ["/v1/reservations", { ...slot, resource: sku(1), customer: sku(3), metadata }],
  });
  const send = (api, [key, [path, body]]) => ok(api.post(path, body, { "idempotency-key": key }));
  const answers = [];
  for (const write of writes) answers.push(await send(worker.api, write));
  const refusal = await worker.api.post("/v1/holds", { lines }, { "idempotency-key": "short" });
  assert.equal(refusal.body.skus.length, 500);

  // This is what `wrangler d1 export --local` runs.
  const source = await worker.miniflare.getD1Database("DB");
  const [dump] = await source.prepare("PRAGMA miniflare_d1_export(?,?,?);").bind(0, 0).raw();
  const statements = unstable_splitSqlQuery(dump.join("\n"));
  const longest = Math.max(...statements.map((statement) => Buffer.byteLength(statement)));
  assert.ok(longest <= 100_000, `a statement of ${longest} bytes`);

  const restored = await Worker.start({ migrate: false });
  t.after(() => restored.stop());
  const target = await restored.miniflare.getD1Database("DB");
  await target.exec(
    statements.map((statement) => statement.replaceAll(/--.*\n|\n/g, " ")).join("\n"),
  );
  for (const [at, write] of writes.entries()) {
    assert.deepEqual(await send(restored.api, write), answers[at]);
  }
  const path = `/v1/holds/${answers[1].id}`;
  const confirmed = await ok(restored.api.post(`${path}/confirm`));
  assert.deepEqual([confirmed.status, confirmed.lines], ["confirmed", answers[1].lines]);
  assert.deepEqual(await ok(restored.api.get(path)), confirmed);
});

test("one sweep removes as many sandboxes as can be open, and large replies whole", async () => {
  await worker.api.sandbox({ strategy: "none" });
  await worker.d1(
    `INSERT INTO sandboxes SELECT 'sandbox-' || key, settings, 1, 1, 0
     FROM sandboxes, json_each(?)`,
    JSON.stringify(Array(200).fill(0)),
  );
  await worker.d1("INSERT INTO stock SELECT tenant, 'tea', 1, 0, 1, 0, 0 FROM sandboxes");
  await worker.d1("UPDATE idempotency_records SET created_at = 0");
  await worker.scheduled();
  assert.deepEqual([await count("sandboxes"), await count("stock WHERE sku = 'tea'")], [1, 1]);
  assert.deepEqual([await count("idempotency_records"), await count("record_parts")], [0, 0]);
});
