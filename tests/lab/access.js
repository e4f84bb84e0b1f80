import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { open, PATIENT, PHONE } from "./rig.js";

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
    assert.equal(await lab.headline(), "Accepted 3 orders, and the account paid 300 for 3 shares");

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
