import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { after, before, describe, test } from "node:test";
import { promisify } from "node:util";

import { launchBrowser, startBackends, Worker } from "../support/index.ts";
import { Lab } from "./lab.js";

const PHONE = { viewport: { width: 390, height: 844 } };
/** Long enough that a slow machine turns nobody away. */
const PATIENT = "wait_ms=120000";

let backends, worker, browser;

before(async () => {
  [backends, browser] = await Promise.all([
    startBackends({ redis: 1, postgres: true }),
    launchBrowser(),
  ]);
  worker = await Worker.start({ vars: backends.vars, peer: true });
});

after(() => Promise.all([browser?.close(), worker?.stop(), backends?.stop()]));

const open = (t, query, options) => Lab.open(t, browser, `${worker.url}/?${query}`, options);

describe("a race", () => {
  const scenarios = {
    stock: [/^Sold \d+, but there were only 20$/, "Sold 20 of 20, and the count is right"],
    chair: [
      /^Took \d+ bookings, and (\d+|all) of them overlap$/,
      /^Took [5-8] bookings, with no overlap$/,
    ],
    orders: [
      /^Bought 3,000 worth, but paid only [\d,]+$/,
      "Bought 3,000 worth, and paid exactly that",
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

    await lab.press("Try it with a sound lock");
    await lab.page.getByRole("heading", { name: "Sold 1 of 1, and the count is right" }).waitFor();
    assert.match(lab.page.url(), /strategy=durable-object&clients=2&stock=1&/);
    lab.assertClean();
  });

  test("that an unsafe strategy survives comes with a warning", async (t) => {
    const lab = await open(t, `strategy=mutex&instances=1&clients=3&${PATIENT}`);
    assert.equal(await lab.run(), "held");
    assert.match(await lab.page.locator(".caveat").innerText(), /mutex is not safe/);
  });

  test("that ends in a deadlock is broken, though the count is right", async (t) => {
    const lab = await open(t, `strategy=share-lock&clients=3&instances=1&work_ms=1000&${PATIENT}`);
    assert.equal(await lab.run(), "broken");
    assert.match(await lab.headline(), /^[12] of 3 requests died in a deadlock$/);
    await lab.page.getByRole("heading", { name: "The first deadlock" }).waitFor();
  });

  test("over spread keys checks every key", async (t) => {
    const lab = await open(t, `scenario=orders&strategy=batched&keys=spread&clients=7&${PATIENT}`);
    assert.equal(await lab.run(), "held");
    const balances = Object.values((await lab.save()).state).map(({ balance }) => balance);
    assert.deepEqual(balances, ["4700", "4800", "4800"]);
  });

  test("of 500 has a lane for each, and fits a phone", async (t) => {
    const lab = await open(t, `strategy=batched&clients=500&stock=100&work_ms=0&${PATIENT}`, PHONE);
    assert.equal(await lab.run(), "held");
    assert.equal(await lab.headline(), "Sold 100 of 100, and the count is right");
    assert.equal(await lab.page.locator("[role=option]").count(), 500);
    await lab.assertFits();
    lab.assertClean();
  });

  test("shows its progress, and has no verdict if it is stopped", async (t) => {
    const lab = await open(t, `strategy=durable-object&work_ms=1000&stock=30&${PATIENT}`);
    await lab.press("Run");
    await lab.lanes.first().waitFor();
    assert.ok((await lab.page.getByRole("progressbar").evaluate((bar) => bar.value)) > 0);
    await lab.press("Stop");
    await lab.page.getByRole("heading", { name: /^Stopped after \d+ of 30 answers$/ }).waitFor();
    assert.equal(await lab.page.locator("[data-verdict]").count(), 0);
    lab.assertClean();
  });
});

describe("the settings", () => {
  test("live in the URL", async (t) => {
    const { page } = await open(t, "scenario=%20Chair&strategy=MUTEX&wait_ms=2,000");
    assert.ok(await page.getByRole("radio", { name: "Chair" }).isChecked());
    await page.getByLabel("Clients").fill("12");
    await page.getByRole("radio", { name: "Spread" }).check();
    await page.waitForURL(/scenario=chair&strategy=mutex&clients=12&wait_ms=2%2C000&keys=spread$/);
    await page.reload();
    assert.equal(await page.getByLabel("Clients").inputValue(), "12");
    assert.equal(await page.locator("[aria-invalid=true]").count(), 0);
  });

  test("say what an unavailable strategy needs", async (t) => {
    const lab = await open(t, "strategy=redlock");
    assert.match(await lab.page.locator("#strategy-hint").innerText(), /REDLOCK_URLS/);
    assert.match(await lab.run(), /redlock is not available here.*REDLOCK_URLS/s);
    lab.assertClean();
  });
});

test("the comparison races every strategy that can run here", async (t) => {
  const lab = await open(t, `clients=3&stock=2&work_ms=100&${PATIENT}`, PHONE);
  await lab.press("Compare all");
  await lab.page.getByRole("heading", { name: /was the fastest safe strategy/ }).waitFor();
  await lab.page.getByText(/To deploy it, set STRATEGY=[a-z-]+ and DATABASE=/).waitFor();
  const { items } = (await worker.api.get("/v1/strategies")).body;
  const rows = await lab.page.getByRole("table").locator("tbody tr").allInnerTexts();
  assert.equal(rows.length, items.length);
  for (const [index, { name, safe, reason }] of items.entries()) {
    const expected = reason ? /REDLOCK_URLS/ : safe ? /Held.*\d\/s.*\d m?s/s : /Held|Broken/;
    assert.ok(rows[index].startsWith(name));
    assert.match(rows[index], expected);
  }
  await lab.page.getByRole("radio", { name: "p99" }).check();
  assert.equal(
    await lab.page.locator(".chart li", { hasText: /\d m?s$/ }).count(),
    items.length - 1,
  );
  assert.equal((await lab.save()).length, items.length - 1);
  await lab.assertFits();
  await lab.assertAccessible();

  await lab.press("redis-fair");
  assert.equal(await lab.verdict(), "held");
  assert.equal(await lab.lanes.count(), 3);
  lab.assertClean();
});

test("the playground refuses the write of a holder frozen past its lease", async (t) => {
  const lab = await open(t, "", { colorScheme: "dark" });
  const holder = lab.page.locator("[data-state=holding]");
  const fenceOf = async (card) => Number(await card.locator("data").getAttribute("value"));
  await lab.press("Start the playground");
  await lab.press("Freeze", holder);
  const frozen = lab.page.locator("[data-state=frozen]");
  const [early, late] = [await fenceOf(frozen), await fenceOf(holder)];
  assert.ok(late > early, `${late} is not greater than ${early}`);

  await lab.press("Wake and write");
  const log = lab.page.getByRole("list", { name: "What happened" });
  assert.match(
    await log.getByText(/ wrote/).innerText(),
    new RegExp(`fence ${early.toLocaleString("en")}.*Refused`, "s"),
  );
  await log.getByText("learns that its lease has ended").waitFor();
  await lab.press("Write", holder);
  await log.getByText("Accepted").waitFor();

  await lab.press("Release", holder);
  await log.getByText("gets the lock").nth(2).waitFor();
  assert.ok((await fenceOf(holder)) > late);
  await lab.assertAccessible();
  lab.assertClean();
});

describe("access", () => {
  test("the keyboard alone chooses, runs and inspects a race", async (t) => {
    const lab = await open(t, `clients=3&strategy=optimistic&${PATIENT}`);
    const { keyboard } = lab.page;
    const tabTo = async (target) => {
      for (let presses = 0; presses < 30; presses += 1) {
        await keyboard.press("Tab");
        if (await target.evaluate((element) => element === document.activeElement)) return;
      }
      assert.fail(`Tab does not reach ${target}`);
    };
    await tabTo(lab.page.getByRole("radio", { name: "Stock" }));
    await keyboard.press("ArrowLeft");
    await tabTo(lab.page.getByRole("button", { name: "Run" }));
    await keyboard.press("Enter");
    assert.equal(await lab.headline(), "Bought 300 worth, and paid exactly that");

    await tabTo(lab.page.getByRole("listbox"));
    for (const [key, balance] of [
      ["Home", "5000 → 4900"],
      ["ArrowDown", "4900 → 4800"],
      ["End", "4800 → 4700"],
    ]) {
      await keyboard.press(key);
      await lab.page
        .getByRole("region", { name: /^Request #/ })
        .getByText(balance, { exact: true })
        .waitFor();
    }
  });

  for (const [colorScheme, scenario, screen] of [
    ["light", "stock", {}],
    ["dark", "chair", PHONE],
  ]) {
    test(`axe finds nothing in the ${colorScheme} page, before a race or after it`, async (t) => {
      const lab = await open(t, `scenario=${scenario}&clients=6&stock=2&work_ms=300`, {
        colorScheme,
        ...screen,
      });
      await lab.assertAccessible();
      assert.equal(await lab.run(), "broken");
      await lab.assertAccessible();
      await lab.assertFits();
    });
  }

  test("steps differ in shape, and a verdict is a word", async (t) => {
    const lab = await open(t, "strategy=durable-object&clients=2");
    assert.equal(await lab.run(), "held");
    assert.match(await lab.page.locator("[data-verdict]").innerText(), /^Held/);
    const heights = await lab.lanes
      .last()
      .locator("path")
      .evaluateAll((paths) => paths.map((path) => path.getBBox().height));
    assert.equal(new Set(heights.filter(Boolean)).size, 5);
  });
});

describe("markup", () => {
  const markup = `<img src=x onerror="alert(1)">/?&#%`;

  test("in an identifier stays text, in every scenario", async (t) => {
    const lab = await open(
      t,
      new URLSearchParams({ strategy: "batched", clients: 2, name: markup }),
    );
    for (const name of ["Stock", "Chair", "Orders"]) {
      await lab.page.getByRole("radio", { name }).check();
      assert.equal(await lab.run(), "held");
      assert.equal(await lab.page.locator(".picture .key").innerText(), markup);
      assert.equal(await lab.page.locator("main img").count(), 0);
    }
    lab.assertClean();
  });

  test("in the URL stays text, in a message that names the setting", async (t) => {
    const lab = await open(
      t,
      new URLSearchParams({ scenario: markup, strategy: markup, clients: markup }),
    );
    const message = await lab.run();
    assert.ok(message.includes(`scenario: “${markup}” is not one of stock, chair, orders.`));
    assert.ok(message.includes(`strategy: “${markup}” is not one of optimistic`));
    assert.ok(message.includes(`clients: “${markup}” is not a whole number from 2 to 500.`));
    assert.equal(await lab.page.locator("main img").count(), 0);
    lab.assertClean();
  });

  test("could not run if it did get in", async (t) => {
    const { page, response } = await open(t, "");
    const policy = response.headers()["content-security-policy"];
    assert.match(policy, /^default-src 'none';/);
    assert.doesNotMatch(policy, /'unsafe-|\*|https?:/);
    const outcome = await page.evaluate(
      () =>
        new Promise((resolve) => {
          globalThis.settle = resolve;
          document.addEventListener("securitypolicyviolation", () => resolve("blocked"));
          document.body.insertAdjacentHTML(
            "beforeend",
            `<img src="/favicon.svg" onload="settle('ran')">`,
          );
        }),
    );
    assert.equal(outcome, "blocked");
  });
});
