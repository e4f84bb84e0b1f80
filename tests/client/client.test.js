// examples/checkout and examples/booking, on the types that openapi-typescript makes of a running server's document.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { cpSync, mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { promisify } from "node:util";

import { fromRoot, NativeServer, times, until } from "../support/index.ts";

const server = await NativeServer.start();
const root = mkdtempSync(join(tmpdir(), "fencepost-client."));
after(async () => {
  await server.stop();
  rmSync(root, { recursive: true });
});

const cwd = join(root, "examples/checkout");
for (const path of ["examples/booking", "examples/checkout", "package.json", "tsconfig.json"]) {
  cpSync(fromRoot(path), join(root, path), { recursive: true });
}
cpSync(fromRoot("tests/client/types.ts"), join(cwd, "types.ts"));
symlinkSync(fromRoot("node_modules"), join(root, "node_modules"));

async function run(program, ...args) {
  const env = { ...process.env, FENCEPOST_URL: server.url, API_TOKEN: server.api.token };
  const { stdout } = await promisify(execFile)(program, args, { cwd, env, timeout: 120_000 }).catch(
    (error) => assert.fail(error.message + error.stdout),
  );
  return stdout;
}

const { connect } = await import(join(cwd, "client.ts"));
const { keepCart, onPaid, openCart, refund } = await import(join(cwd, "checkout.ts"));
const { Follower } = await import(join(cwd, "follower.ts"));
const client = connect(server.url, server.api.token);
const read = async (path) => (await server.api.get(path)).body;

describe("the checkout example", { concurrency: true }, () => {
  test("compiles on generated types, which narrow as types.ts says", async () => {
    const tool = (name) => fromRoot("node_modules/.bin", name);
    await run(tool("openapi-typescript"), `${server.url}/openapi.json`, "--output", "api.d.ts");
    assert.equal(await run(tool("tsc")), "");
  });

  test("edits, extends, sells once for three late webhooks, and refunds", async () => {
    assert.deepEqual((await run(process.execPath, "main.ts")).trimEnd().split("\n"), [
      "opened: tea 5 (1 held), cups 5 (0 held)",
      "edited: tea 5 (2 held), cups 5 (1 held)",
      "asked for 9 of 5: tea 5 (2 held), cups 5 (1 held)",
      "extended: tea 5 (2 held), cups 5 (1 held)",
      "expired: tea 5 (0 held), cups 5 (0 held)",
      "paid late (sold, sold, sold): tea 3 (0 held), cups 4 (0 held)",
      "refunded 19.9: tea 5 (0 held), cups 5 (0 held)",
    ]);
  });

  test("credits once when the units are gone, and does not sell after a restock", async () => {
    await server.api.put("/v1/stock/pot", { quantity: 1 });
    await server.api.post("/v1/accounts", { id: "bob", balance: 0 });
    const cart = await openCart(client, [{ sku: "pot", quantity: 1 }]);
    await keepCart(client, cart, 1);
    const buy = () => server.api.post("/v1/stock/pot/decrease", { quantity: 1 });
    await until("a rival to get the last pot", async () => (await buy()).status === 200);

    const payment = { id: "late", cart, customer: "bob", amount: "30" };
    const deliver = () => times(3, () => onPaid(client, payment));
    assert.deepEqual(await deliver(), ["credited", "credited", "credited"]);
    await server.api.put("/v1/stock/pot", { quantity: 1 });
    assert.deepEqual(await deliver(), ["credited", "credited", "credited"]);
    await assert.rejects(refund(client, payment), /not sold/);
    assert.equal((await read("/v1/accounts/bob")).balance, "30");
    assert.equal((await read("/v1/stock/pot")).on_hand, 1);
  });
});

test("the booking example takes any chair, and keeps a series at 18:00 through summer time", async () => {
  assert.deepEqual((await run(process.execPath, "../booking/main.ts")).trimEnd().split("\n"), [
    "free at 09:00, 10:00, 11:00, 12:00",
    "booked the window chair",
    "booked the door chair",
    "no chair is left",
    "free at 11:00, 12:00",
    "only 2 seats on 2030-04-02T18:00:00.000+01:00",
    "booked 2 seats",
    "yoga at 2030-03-19T18:00:00.000Z",
    "yoga at 2030-03-26T18:00:00.000Z",
    "yoga at 2030-04-02T17:00:00.000Z",
    "yoga at 2030-04-09T17:00:00.000Z",
    "erased 5 reservations",
    "free at 11:00, 12:00",
  ]);
});

test("the checkout's follower drops what is deleted, and starts over when its cursor has expired", async () => {
  await server.api.put("/v1/stock/old", { quantity: 1 });
  const follower = new Follower(client);
  const expectSameStock = async () => {
    while (await follower.advance());
    const stock = await server.api.listAll("/v1/stock");
    assert.deepEqual(follower.stock, new Map(stock.map((it) => [it.sku, it])));
  };
  await expectSameStock();
  await server.api.request("DELETE", "/v1/stock/old");
  await expectSameStock();
  assert.ok(!follower.stock.has("old"));

  await server.api.put("/v1/stock/new", { quantity: 1 });
  follower.after = "999999";
  await expectSameStock();
});
