import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { describe, test } from "node:test";
import { promisify } from "node:util";

import { assertSeen, backends, open, PATIENT, PHONE, watchSandboxes, worker } from "./rig.js";

describe("a race", () => {
  const scenarios = {
    stock: [/^Sold \d+, but there were only 20$/, "Sold 20 of 20, and the count is right"],
    chair: [
      /^Took \d+ bookings, and (\d+ of them|they all) overlap$/,
      /^Took [5-8] bookings, with no overlap$/,
    ],
    class: [
      /^Booked \d+ seats in a class of 12$/,
      /^Booked 1[0-2] of 12 seats, and refused nobody/,
    ],
    orders: [
      /^Accepted 30 orders, but the account paid [\d,]+ for \d+ shares?$/,
      "Accepted 30 orders, and the account paid 3,000 for 30 shares",
    ],
  };
  for (const [scenario, [broken, held]] of Object.entries(scenarios)) {
    test(`for ${scenario} is broken under none, and held under redis-fair`, async (t) => {
      const lab = await open(t, `scenario=${scenario}&strategy=none&${PATIENT}`);
      assert.equal(await lab.run(), "broken");
      assert.match(await lab.headline(), broken);
      assert.equal(await lab.lanes.count(), 30);
      assert.equal(await lab.lanes.filter({ hasText: "collision" }).count(), 2);
      assert.equal(await lab.lanes.filter({ hasText: "on instance b" }).count(), 15);

      await lab.page.getByLabel("Strategy", { exact: true }).selectOption("redis-fair");
      assert.equal(await lab.run(), "held");
      assert.match(await lab.headline(), new RegExp(held));
      assert.equal(await lab.lanes.filter({ hasText: "collision" }).count(), 0);
      await lab.page.getByRole("heading", { name: "How they were kept apart" }).waitFor();
      lab.assertClean();
    });
  }

  test("of two explains their collision, and can be saved and sent again", async (t) => {
    const permissions = ["clipboard-read", "clipboard-write"];
    const lab = await open(t, "clients=2&stock=1&instances=1&work_ms=300&name=Ann's tea", {
      permissions,
    });
    assert.equal(await lab.run(), "broken");
    assert.equal(await lab.headline(), "Sold 2, but there was only 1");
    const story = await lab.page.getByRole("region", { name: "The first collision" }).innerText();
    assert.match(story, /#\d and #\d both read 1 left before either had committed/);

    const saved = await lab.save();
    assert.deepEqual(
      saved.requests.map(({ status }) => status),
      [200, 200],
    );
    assert.equal(saved.state["Ann's tea"].on_hand, 0);
    assert.doesNotMatch(JSON.stringify(saved), /sandbox_/);

    await lab.press("Copy as curl");
    await lab.page.getByText("Copied.").waitFor();
    const command = await lab.page.evaluate(() => navigator.clipboard.readText());
    const { stdout } = await promisify(execFile)("sh", ["-c", `${command} --noproxy '*'`]);
    assert.equal(JSON.parse(stdout).code, "insufficient_stock");

    // Whatever moves under the pointer, the second click of a double click presses nothing.
    const sandboxes = watchSandboxes(lab);
    await lab.press("Try it with a sound lock");
    const lesson = lab.page.getByRole("link", { name: /^Sell the last item/ });
    await lesson.evaluate((link) =>
      link.dispatchEvent(new MouseEvent("click", { bubbles: true, cancelable: true, detail: 2 })),
    );
    await lab.page.getByRole("heading", { name: "Sold 1 of 1, and the count is right" }).waitFor();
    assert.match(lab.page.url(), /strategy=durable-object&clients=2&stock=1&/);
    assert.deepEqual(
      sandboxes.map(({ strategy }) => strategy),
      ["durable-object"],
    );
    lab.assertClean();
  });

  test("that an unsafe strategy survives comes with a warning", async (t) => {
    const lab = await open(t, `strategy=mutex&instances=1&clients=3&${PATIENT}`);
    assert.equal(await lab.run(), "held");
    assert.match(
      await lab.page.locator(".caveat").innerText(),
      /mutex is not safe. It breaks on two instances/,
    );
  });

  test("that ends in a deadlock is broken, though the count is right", async (t) => {
    const lab = await open(t, `strategy=share-lock&clients=3&instances=1&work_ms=1000&${PATIENT}`);
    assert.equal(await lab.run(), "broken");
    assert.match(await lab.headline(), /^[12] of 3 requests died in a deadlock$/);
    await lab.page.getByRole("heading", { name: "The first deadlock" }).waitFor();
    assert.match(await lab.page.locator(".endings").innerText(), /^3 requests: /);
  });

  test("for a chair breaks under early-unlock on two instances", async (t) => {
    const lab = await open(
      t,
      `scenario=chair&strategy=early-unlock&clients=6&work_ms=400&${PATIENT}`,
    );
    assert.equal(await lab.run(), "broken");
  });

  test("of orders draws the account that the API holds", async (t) => {
    const lab = await open(t, "scenario=orders&clients=4&instances=1&work_ms=300");
    const sandboxes = watchSandboxes(lab);
    assert.equal(await lab.run(), "broken");
    const { balance, holdings } = (await sandboxes[0].api.get("/v1/accounts/savings")).body;
    const [{ quantity }] = holdings;
    const shown = (amount) => Number(amount).toLocaleString("en");
    assert.deepEqual(await lab.page.locator(".drawing .caption").allInnerTexts(), [
      "5,000 before",
      `${shown(Number(balance) + 100 * quantity)} after`,
      "400 ordered",
    ]);
    assert.deepEqual(
      (await lab.save()).checks.map(({ actual }) => actual),
      ["4", quantity, shown(balance)],
    );
  });

  test("in batches tells the story that its picture shows", async (t) => {
    const lab = await open(t, `strategy=batched&clients=8&instances=1&${PATIENT}`);
    assert.equal(await lab.run(), "held");
    const closeUp = lab.page.getByRole("region", { name: "How they were kept apart" });
    const story = await closeUp.locator("p").first().innerText();
    const [, handOver] = /in one batch of \d.* So #\d (saw \d+ left after #\d)/.exec(story);
    assert.equal(await closeUp.locator(".note.read").last().innerText(), handOver);
  });

  test("with its lock store down says so in plain words", async (t) => {
    const [{ server }] = backends.redis;
    const lab = await open(t, "strategy=redis-spin&clients=2&wait_ms=100");
    await server.stop();
    t.after(() => server.restart());
    const message = await lab.run();
    assert.match(message, /The lock store failed/);
    assert.doesNotMatch(message, /[{}]/);
  });

  test("keeps the inspector in view, and open, from one request to the next", async (t) => {
    const lab = await open(t, `strategy=batched&clients=40&work_ms=0&${PATIENT}`);
    assert.equal(await lab.run(), "held");
    const inspector = lab.page.getByRole("region", { name: /^Request #/ });
    await lab.lanes.first().click();
    await assertSeen(inspector);
    await inspector.getByText("The request and its reply").click();
    await lab.lanes.nth(1).click();
    await lab.page.keyboard.press("PageDown");
    await lab.page.keyboard.press("PageDown");
    await lab.lanes.nth(21).and(lab.page.locator("[aria-selected=true]")).waitFor();
    await assertSeen(lab.lanes.nth(21));
    await assertSeen(inspector);
    assert.ok(await inspector.locator("pre").first().isVisible());
  });

  test("over spread keys checks every key", async (t) => {
    const lab = await open(t, `scenario=orders&strategy=batched&keys=spread&clients=7&${PATIENT}`);
    assert.equal(await lab.run(), "held");
    const balances = Object.values((await lab.save()).state).map(({ balance }) => balance);
    assert.deepEqual(balances, ["4700", "4800", "4800"]);
    assert.equal(await lab.headline(), "All 3 accounts came out right");
    assert.equal(await lab.page.locator(".finding.held").count(), 3);
    assert.equal(await lab.lanes.filter({ hasText: "savings-1" }).count(), 3);
  });

  test("of 500 has a lane for each, and fits a phone", async (t) => {
    const lab = await open(t, `strategy=batched&clients=500&stock=100&work_ms=0&${PATIENT}`, PHONE);
    assert.equal(await lab.run(), "held");
    assert.equal(await lab.headline(), "Sold 100 of 100, and the count is right");
    assert.equal(await lab.page.locator("[role=option]").count(), 500);
    await lab.assertFits();
    lab.assertClean();
  });

  test("shows its progress, says when the server hangs, and is stopped on the server too", async (t) => {
    const query = `strategy=pessimistic&database=postgres&work_ms=1000&stock=50&clients=50&${PATIENT}`;
    const lab = await open(t, query);
    const sandboxes = watchSandboxes(lab);
    await lab.press("Run");
    await lab.lanes.first().waitFor();
    assert.ok((await lab.page.getByRole("progressbar").evaluate((bar) => bar.value)) > 0);

    const silence = lab.page.getByText("The server has sent nothing");
    process.kill(worker.pid, "SIGSTOP");
    await assertSeen(silence).finally(() => process.kill(worker.pid, "SIGCONT"));
    await silence.waitFor({ state: "detached" });

    await lab.press("Stop");
    await lab.page.getByRole("heading", { name: /^Stopped after \d+ of 50 answers$/ }).waitFor();
    assert.equal(await lab.page.locator("[data-verdict]").count(), 0);
    // This queues behind all that still wait for the row.
    const { body } = await sandboxes[0].api.post("/v1/stock/ticket/decrease", { quantity: 1 });
    assert.ok(body.on_hand > 25, `${body.on_hand} are left: an instance went on with its half`);
    lab.assertClean();
  });
});
