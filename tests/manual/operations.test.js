// The operators' page works as it is written.
import assert from "node:assert/strict";
import { test } from "node:test";

import { NativeServer, until } from "../support/index.ts";
import { follow, readBlocks } from "./reader.ts";

test("each command of docs/operations.md prints what the page shows", async (t) => {
  const server = await NativeServer.start({ vars: { LOG_REQUESTS: "true" } });
  t.after(() => server.stop());
  const { api } = server;
  // What the operator is called about: a refused sale, and a holder that hangs.
  await api.put("/v1/stock/cup", { quantity: 0 });
  const sale = { quantity: 1, reference: "order-81" };
  await api.post("/v1/stock/cup/decrease", sale, { "idempotency-key": "pay-81" });
  await api.post("/v1/locks/nightly-report/acquire", { owner: "web-3", lease_ms: 600_000 });
  await until("the log", () => server.logs.some((line) => line.includes("order-81")));

  const log = { language: "json", file: "fencepost.log", code: server.logs.join("\n") };
  const exports = { language: "sh", code: "cat sales.csv counts.csv\n" };
  const printed = await follow([log, ...readBlocks("docs/operations.md"), exports], server.url);
  assert.match(printed, /^nightly-report .* web-3$/m);
  assert.match(printed, /^\ufeffat,day,sku,delta,/m);
  assert.match(printed, /^'00123,12,0,12\r$/m);
});
