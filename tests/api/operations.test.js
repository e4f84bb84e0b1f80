// `fencepost import`, `export` and `verify` against a host, and what its log says of a write.
import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { after, describe, test } from "node:test";

import { calling, startCommand, startHost, times, until } from "../support/index.ts";
import { booking, expectInvalid, expectStatus, logged } from "./helpers.js";

const host = await startHost({ vars: { LOG_REQUESTS: "true" } });
const { api } = host;
const cwd = mkdtempSync(join(tmpdir(), "fencepost-operations."));
after(async () => {
  await host.stop();
  rmSync(cwd, { recursive: true });
});

const start = (shop, line, env) =>
  startCommand(["fencepost", ...line.split(" ")], { cwd, env: { ...calling(shop), ...env } });

async function run(status, shop, line, env) {
  const ended = await start(shop, line, env).ended;
  assert.equal(ended.status, status, ended.stdout + ended.stderr);
  return ended;
}

const save = (name, content) => writeFileSync(join(cwd, name), content);
const newShop = () => api.sandbox({ strategy: "batched" });
const sell = (shop, sku, reference) =>
  expectStatus(200, shop.post(`/v1/stock/${sku}/decrease`, { quantity: 1, reference }));
const onHand = (shop, ...skus) =>
  Promise.all(skus.map(async (sku) => (await shop.get(`/v1/stock/${sku}`)).body.on_hand));
const stockUp = (shop, counts) => {
  const items = Object.entries(counts).map(([sku, quantity]) => ({ sku, quantity }));
  return expectStatus(200, shop.post("/v1/imports/stock", { items }));
};

/** Passes requests on. `afterPost` runs once the shop has answered one, and may lose the reply. */
async function relay(t, shop, afterPost) {
  let posts = 0;
  const server = createServer(async (request, response) => {
    const key = request.headers["idempotency-key"];
    const [body, headers] = key ? [await text(request), { "idempotency-key": key }] : [];
    const reply = await shop.request(request.method, request.url, body, headers);
    if (key && (await afterPost(++posts)) === "lose") response.destroy();
    else response.writeHead(reply.status).end(JSON.stringify(reply.body));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close());
  return { url: `http://127.0.0.1:${server.address().port}`, token: shop.token };
}

describe("import", () => {
  test("says what it creates, changes and leaves, and a dry run says the same", async () => {
    const shop = await newShop();
    await stockUp(shop, { cup: 1, pot: 2 });
    save(
      "a.csv",
      "\ufeffStock\r\n\r\nQty;Name;Sku\r\n12.0;Tea; 007 \r\n5;Cup;cup\r\n2;Pot;pot\r\n",
    );
    const summary = "1 created, 1 changed, 1 left as they were.\n";
    const dry = await run(0, shop, "import stock a.csv --dry-run");
    assert.equal(dry.stdout, `${summary}This was a dry run: nothing was written.\n`);
    assert.equal((await shop.listAll("/v1/movements")).length, 2);

    const { stdout, stderr } = await run(0, shop, "import stock a.csv");
    assert.deepEqual([stdout, stderr], [summary, dry.stderr]);
    assert.match(stderr, /^3 of 3$/m);
    assert.deepEqual(await onHand(shop, "007", "cup", "pot"), [12, 5, 2]);
    assert.equal((await shop.listAll("/v1/movements")).length, 4);
  });

  test("writes nothing if any row is wrong, or would make a SKU's twin", async () => {
    const shop = await newShop();
    await stockUp(shop, { "007": 1 });
    for (const [row, cause] of [
      ["tea,2", /line 3: "tea" has 2 here and 1 on line 2/],
      ["7,2", /line 3: the new SKU 7 may be 007 without its zeros/],
      ["4006380000000,2", /line 3: the new SKU 4006380000000 looks like a barcode that/],
      ["cu\u200bp,2", /line 3: .*U\+200B/],
    ]) {
      save("b.csv", `sku,qty\ntea,1\n${row}\n`);
      assert.match((await run(1, shop, "import stock b.csv")).stderr, cause);
    }
    assert.equal((await shop.listAll("/v1/movements")).length, 1);
    save("b.csv", "sku,qty\n'7,2\n");
    await run(0, shop, "import stock b.csv");
    assert.deepEqual(await onHand(shop, "007", "7"), [1, 2]);
  });

  test("resumes without putting back what was sold, and later applies afresh", async (t) => {
    const shop = await newShop();
    await stockUp(shop, { s0: 9 });
    save("c.csv", `sku,qty\n${Array.from({ length: 1100 }, (_, n) => `s${n},9\n`).join("")}`);
    // The first batch's reply is lost, and the command is killed before the second's comes.
    const through = await relay(t, shop, async (post) => {
      if (post === 1) await sell(shop, "s1");
      if (post === 3) {
        const rival = await run(1, through, "import stock c.csv");
        assert.match(rival.stderr, /another import is using/);
        first.child.kill("SIGKILL");
      }
      return post === 1 || post === 3 ? "lose" : "pass";
    });
    const first = start(through, "import stock c.csv");
    assert.equal((await first.ended).status, null);
    await Promise.all(["s0", "s600"].map((sku) => sell(shop, sku)));
    assert.match((await run(1, shop, "import stock c.csv")).stderr, /that import was into/);

    const summary = /^100 created, 0 changed, 0 left as they were, 1000 finished earlier\./;
    assert.match((await run(0, through, "import stock c.csv --dry-run")).stdout, summary);
    assert.match((await run(0, through, "import stock c.csv")).stdout, summary);
    assert.deepEqual(await onHand(shop, "s0", "s1", "s600", "s1099"), [8, 8, 8, 9]);
    assert.ok(!existsSync(join(cwd, "c.csv.progress")));
    const { stdout } = await run(0, through, "import stock c.csv");
    assert.equal(stdout, "0 created, 3 changed, 1097 left as they were.\n");
  });

  test("names a count that is below what is held, and then tries only that row", async () => {
    const shop = await newShop();
    await stockUp(shop, { tea: 5 });
    await expectStatus(201, shop.post("/v1/holds", { lines: [{ sku: "tea", quantity: 4 }] }));
    save("d.csv", "sku,qty\ncup,9\ntea,3\n");
    const { stdout, stderr } = await run(1, shop, "import stock d.csv");
    assert.equal(stdout, "1 created, 0 changed, 0 left as they were, 1 refused.\n");
    assert.match(stderr, /line 3: "tea": on_hand cannot be 3 while 4 are held/);
    await sell(shop, "cup");
    save("d.csv", "sku,qty\ncup,9\ntea,4\n");
    const afresh = await run(0, shop, "import stock d.csv --afresh --dry-run");
    assert.match(afresh.stdout, /^0 created, 2 changed/);
    await run(0, shop, "import stock d.csv");
    assert.deepEqual(await onHand(shop, "cup", "tea"), [8, 4]);
  });

  test("does not take the next day's file for the rest of an unfinished import", async () => {
    const shop = await newShop();
    await stockUp(shop, { tea: 5 });
    await expectStatus(201, shop.post("/v1/holds", { lines: [{ sku: "tea", quantity: 4 }] }));
    save("f.csv", "sku,qty\ncup,9\npot,9\ntea,3\n");
    await run(1, shop, "import stock f.csv");
    await sell(shop, "cup");
    save("f.csv", "sku,qty\ncup,9\npot,7\ntea,4\n");
    assert.match((await run(1, shop, "import stock f.csv")).stderr, /row of "pot" has changed/);
    assert.deepEqual(await onHand(shop, "cup", "pot", "tea"), [8, 9, 5]);
    const { stdout } = await run(0, shop, "import stock f.csv --resume --dry-run");
    assert.match(stdout, /^0 created, 2 changed, 0 left as they were, 1 finished earlier/);
    await run(0, shop, "import stock f.csv --afresh");
    assert.deepEqual(await onHand(shop, "cup", "pot", "tea"), [9, 7, 4]);
  });
});

describe("export", () => {
  test("keeps each SKU as text, and imports again with no change", async () => {
    const shop = await newShop();
    const skus = ["=1+1", "007", "2E+12", "tea", "tea ", 'a,"b"', "お茶", "'x", "a+b&c"];
    await stockUp(shop, Object.fromEntries(skus.map((sku, index) => [sku, index])));
    const before = await shop.listAll("/v1/stock");
    const { stdout } = await run(0, shop, "export stock");
    assert.match(stdout, /^\ufeffsku,on_hand,held,available\r\n''x,7,0,7\r\n'007,1,0,1\r\n/);
    assert.match(stdout, /^'=1\+1,0,0,0\r$/m);
    save("e.csv", stdout);
    const again = await run(0, shop, "import stock e.csv");
    assert.equal(again.stdout, "0 created, 0 changed, 9 left as they were.\n");
    assert.deepEqual(await shop.listAll("/v1/stock"), before);
  });

  test("takes a bare day in the zone that is given, or else the machine's", async () => {
    await stockUp(api, { dated: 5 });
    await sell(api, "dated", "=HYPERLINK(1)");
    const moveTo = "UPDATE movements SET created_at = ? WHERE sku = 'dated' AND version = ?";
    await host.d1(moveTo, Date.parse("2020-01-30T14:59:59.999Z"), 1);
    await host.d1(moveTo, Date.parse("2020-01-30T15:00:00Z"), 2);
    const day = "export movements --from 2020-01-30 --to 2020-01-30";
    const rows = async (flags, TZ) =>
      (await run(0, api, day + flags, { TZ })).stdout.replace(/,[^,]*\r\n/g, "\n").split("\n");
    const header = "\ufeffat,day,sku,delta,reason,reference,hold";
    const inTokyo = [header, "2020-01-30T23:59:59.999+09:00,2020-01-30,dated,5,set,,", ""];
    assert.deepEqual(await rows("", "Asia/Tokyo"), inTokyo);
    assert.deepEqual(await rows(" --zone Asia/Tokyo", "UTC"), inTokyo);
    assert.deepEqual(await rows(" --reason decrease", "UTC"), [
      header,
      "2020-01-30T15:00:00.000+00:00,2020-01-30,dated,-1,decrease,'=HYPERLINK(1),",
      "",
    ]);
    await expectInvalid(api.get("/v1/movements?from=2020-01-30"), /^from: is a date with no/);
  });

  test("writes nothing, and says why, if the deployment refuses", async () => {
    const { stdout, stderr } = await run(1, { url: api.url, token: "wrong" }, "export stock");
    assert.equal(stdout, "");
    assert.match(stderr, /unauthorized/);
  });
});

describe("verify", () => {
  test("exits with 0 under load", async () => {
    await stockUp(api, { busy: 1e6, other: 1e6 });
    await expectStatus(201, api.post("/v1/accounts", { id: "busy", balance: "0" }));
    let [isOver, rounds] = [false, 0];
    const lines = ["busy", "other"].map((sku) => ({ sku, quantity: 1 }));
    const load = times(4, async () => {
      while (!isOver) {
        await sell(api, "busy");
        const { id } = await expectStatus(201, api.post("/v1/holds", { lines }));
        await expectStatus(200, api.post("/v1/accounts/busy/deposit", { amount: "0.1" }));
        await expectStatus(200, api.post(`/v1/holds/${id}/${++rounds % 2 ? "confirm" : "cancel"}`));
      }
    });
    try {
      while (rounds < 40) await Promise.race([run(0, api, "verify"), load]);
    } finally {
      isOver = true;
      await load;
    }
  });

  test("exits with 1, naming the key, for a damaged count, hold or balance", async () => {
    await stockUp(api, { counted: 5, kept: 5 });
    const lines = [{ sku: "kept", quantity: 2 }];
    const { id } = await expectStatus(201, api.post("/v1/holds", { lines }));
    await expectStatus(201, api.post("/v1/accounts", { id: "ann", balance: "1.5" }));
    for (const [update, right, wrong, report] of [
      [
        "UPDATE stock SET on_hand = ? WHERE sku = 'counted'",
        ...[5, 6],
        'SKU "counted": on_hand is 6; the sum of its movements is 5',
      ],
      [
        "UPDATE stock SET on_hand = ? / 2.0 WHERE sku = 'counted'",
        ...[10, 11],
        'SKU "counted": on_hand is 5.5; the sum of its movements is 5',
      ],
      [
        `UPDATE holds SET items = ? WHERE id = '${id}'`,
        ...[2, 3].map((quantity) => JSON.stringify([{ sku: "kept", quantity }])),
        `SKU "kept": hold ${id} has 3; 2 are set aside`,
      ],
      [
        "UPDATE accounts SET balance = ? WHERE id = 'ann'",
        ...["1.5", "1.51"],
        'account "ann": balance is 1.51; the sum of its entries is 1.5',
      ],
    ]) {
      await host.d1(update, wrong);
      assert.equal((await run(1, api, "verify")).stdout, `${report}\n`);
      await host.d1(update, right);
    }
    await run(0, api, "verify");
  });

  test("exits with 2 if it cannot tell", async () => {
    assert.match((await run(2, { url: api.url, token: "wrong" }, "verify")).stderr, /unauthorized/);
    assert.match((await run(2, { token: api.token }, "verify")).stderr, /set FENCEPOST_URL/);
  });
});

describe("a write's log line", () => {
  /** What it has beyond the line of a read. */
  async function subject(status, pending) {
    await expectStatus(status, pending);
    const id = (await pending).headers.get("x-request-id");
    const isIt = (line) => line.request_id === id;
    const line = await until("the log line", () => logged(host, "request").find(isIt));
    const added = /reference|key/;
    return Object.fromEntries(Object.entries(line).filter(([name]) => added.test(name)));
  }

  test("has its reference, its idempotency key and its keys, even if it is refused", async () => {
    await stockUp(api, { a: 1, b: 1 });
    const sale = { quantity: 2, reference: "order-1" };
    assert.deepEqual(
      await subject(409, api.post("/v1/stock/a/decrease", sale, { "idempotency-key": "k1" })),
      { idempotency_key: "k1", reference: "order-1", keys: ["stock:a"] },
    );
    const malformed = api.post("/v1/stock/a/decrease", { ...sale, quantity: 0 });
    assert.deepEqual(await subject(400, malformed), { reference: "order-1", keys: [] });

    const lines = ["a", "b"].map((sku) => ({ sku, quantity: 1 }));
    const { id } = await expectStatus(201, api.post("/v1/holds", { lines, reference: "order-2" }));
    const steps = [
      { op: "confirmHold", id },
      {
        op: "createReservation",
        ...booking("seat", { customer: "Ada", metadata: { a: "Byron" } }),
      },
      { op: "withdraw", id: "nobody", amount: "1", reference: "payment-2" },
    ];
    assert.deepEqual(await subject(404, api.post("/v1/transactions", { steps })), {
      reference: "order-2",
      other_references: ["payment-2"],
      keys: ["account:nobody", "resource:seat", "stock:a", "stock:b"],
    });
    assert.doesNotMatch(host.logs.join(), /Ada|Byron/);
  });

  test("is bounded", async () => {
    const items = await times(50, (n) => ({ sku: `many-${n}`, quantity: 1, reference: `r${n}` }));
    const line = await subject(200, api.post("/v1/imports/stock", { items }));
    assert.deepEqual(
      [line.keys.length, line.more_keys, line.other_references.length],
      [20, 30, 19],
    );
  });
});
