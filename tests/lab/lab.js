import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

import { fromRoot } from "../support/index.ts";

const axe = readFileSync(fromRoot("node_modules/axe-core/axe.min.js"), "utf8");

/** The lab in a fresh browser context, which notes whatever should never happen in it. */
export class Lab {
  errors = [];
  foreignRequests = [];

  static async open(test, browser, url, options = {}) {
    const context = await browser.newContext({
      viewport: { width: 1440, height: 900 },
      ...options,
    });
    test.after(() => context.close());
    context.setDefaultTimeout(120_000);
    const lab = new Lab();
    context.on(
      "console",
      (message) => message.type() === "error" && lab.errors.push(message.text()),
    );
    context.on("weberror", (error) => lab.errors.push(String(error.error())));
    context.on("request", (request) => {
      if (new URL(request.url()).origin !== new URL(url).origin)
        lab.foreignRequests.push(request.url());
    });
    lab.page = await context.newPage();
    lab.response = await lab.page.goto(url);
    await lab.page
      .getByRole("option", { name: "batched" })
      .or(lab.page.getByRole("alert"))
      .waitFor({ state: "attached" });
    return lab;
  }

  press(name, within = this.page) {
    return within.getByRole("button", { name, exact: true }).click();
  }

  async run() {
    await this.press("Run");
    return this.verdict();
  }

  /** The verdict's name or, if the race failed, the message. */
  async verdict() {
    const outcome = this.page.locator("[data-verdict], [role=alert]").first();
    return (await outcome.getAttribute("data-verdict")) ?? outcome.innerText();
  }

  headline() {
    return this.page.locator("[data-verdict] h2").innerText();
  }

  alert() {
    return this.page.getByRole("alert").innerText();
  }

  get lanes() {
    return this.page.getByRole("listbox").getByRole("option");
  }

  async save() {
    const [download] = await Promise.all([
      this.page.waitForEvent("download"),
      this.press("Save as JSON"),
    ]);
    return JSON.parse(readFileSync(await download.path(), "utf8"));
  }

  async assertAccessible() {
    await this.page.evaluate(axe);
    const { violations } = await this.page.evaluate(() =>
      globalThis.axe.run({ resultTypes: ["violations"] }),
    );
    assert.deepEqual(
      violations.map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`),
      [],
    );
  }

  async assertFits() {
    const overflow = await this.page.evaluate(
      () => document.documentElement.scrollWidth - innerWidth,
    );
    assert.ok(overflow <= 0, `the page is ${overflow} px too wide`);
  }

  assertClean() {
    assert.deepEqual(this.errors, []);
    assert.deepEqual(this.foreignRequests, []);
  }
}
