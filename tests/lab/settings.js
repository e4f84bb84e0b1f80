import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { assertSeen, open, PATIENT, PHONE } from "./rig.js";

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

  test("come back with Back and Forward, and so do their results", async (t) => {
    const lab = await open(t, `strategy=batched&clients=2&${PATIENT}`);
    const { page } = lab;
    const heading = (name) => page.getByRole("heading", { name }).waitFor();
    const shows = (clients) =>
      page.waitForFunction((value) => document.querySelector("#clients").value === value, clients);
    await lab.run();
    await page.getByLabel("Clients").fill("");
    await page.getByLabel("Clients").pressSequentially("12");
    await page.getByRole("link", { name: "Lock playground" }).click();
    await lab.press("Run");
    await heading("Sold 12 of 20");
    assert.equal(new URL(page.url()).hash, "");
    await assertSeen(page.locator("[data-verdict] h2"));

    await page.goBack();
    assert.equal(new URL(page.url()).hash, "#playground");
    await page.goBack();
    await page.goBack();
    await Promise.all([shows("2"), heading("Sold 2 of 20")]);
    await page.goForward();
    await Promise.all([shows("12"), heading("Sold 12 of 20")]);
    lab.assertClean();
  });

  test("show their verdict and their errors on a phone", async (t) => {
    const lab = await open(t, `strategy=batched&clients=2&${PATIENT}`, PHONE);
    await lab.page.getByText("Conditions").click();
    await lab.run();
    await assertSeen(lab.page.locator("[data-verdict] h2"));

    const name = lab.page.getByLabel("Name of the item");
    await name.evaluate((input) => {
      input.focus();
      scrollBy(0, input.getBoundingClientRect().bottom - innerHeight);
    });
    await lab.page.keyboard.type("..");
    await assertSeen(lab.page.locator(".problem"));
    assert.match(await lab.run(), /Name: “..” cannot be a name/);
    await assertSeen(lab.page.getByRole("alert"));

    // Only the API knows this rule.
    await name.fill("a\u200bb");
    await lab.press("Run");
    await assertSeen(lab.page.getByRole("alert").getByText(/^Name: .* an invisible character/));
  });

  test("say what an unavailable strategy needs", async (t) => {
    const lab = await open(t, "strategy=redlock");
    assert.match(await lab.page.locator("#strategy-hint").innerText(), /REDLOCK_URLS/);
    assert.match(await lab.run(), /redlock is not available here.*REDLOCK_URLS/s);
    lab.assertClean();
  });
});

describe("markup", () => {
  const markup = `<img src=x onerror="alert(1)">/?&#%`;

  test("in an identifier stays text, in every scenario", async (t) => {
    const lab = await open(
      t,
      new URLSearchParams({ strategy: "batched", clients: 2, name: markup }),
    );
    for (const name of ["Stock", "Chair", "Class", "Orders"]) {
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
    assert.ok(message.includes(`Scenario: “${markup}” is not one of stock, chair, class, orders.`));
    assert.ok(message.includes(`Strategy: “${markup}” is not one of optimistic`));
    assert.ok(message.includes(`Clients: “${markup}” is not a whole number from 2 to 500.`));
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
