import assert from "node:assert/strict";
import { test } from "node:test";

import { assertSeen, backends, open, PATIENT, PHONE, watchSandboxes, worker } from "./rig.js";

test("the comparison races every strategy that can run here", async (t) => {
  const lab = await open(t, `clients=3&stock=2&work_ms=100&${PATIENT}`, PHONE);
  await lab.press("Compare all");
  await lab.page.getByRole("heading", { name: /was the fastest safe strategy/ }).waitFor();
  const header = await lab.page.locator(".comparison header").innerText();
  assert.match(header, /^Stock on D1, or PostgreSQL where .* 3\sclients.* 120,000\sms\swait/m);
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
    await lab.page.locator(".chart li", { hasText: /(\d m?s|failed)$/ }).count(),
    items.length - 1,
  );
  const saved = await lab.save();
  assert.deepEqual([saved.complete, saved.races.length], [true, items.length - 1]);
  await lab.assertFits();
  await lab.assertAccessible();

  await lab.press("redis-fair");
  assert.equal(await lab.verdict(), "held");
  assert.equal(await lab.lanes.count(), 3);
  lab.assertClean();
});

/** Leaves the page only these strategies, so that its comparison is short. */
async function offerOnly({ page }, names) {
  const { body } = await worker.api.get("/v1/strategies");
  const items = names.map((name) => body.items.find((item) => item.name === name));
  await page.route("**/v1/strategies", (route) => route.fulfill({ json: { ...body, items } }));
}

test("a strategy that fails requests ranks last, and its bar says why", async (t) => {
  const lab = await open(t, "strategy=batched&clients=4&instances=1&work_ms=200&wait_ms=0");
  await offerOnly(lab, ["durable-object", "batched"]);
  // With no wait, a lock turns most away at once. The batches are given time.
  await lab.page.route("**/v1/sandboxes", (route) => {
    const asked = route.request().postDataJSON();
    const wait_ms = asked.strategy === "batched" ? 120_000 : 0;
    return route.continue({ postData: { ...asked, wait_ms } });
  });
  await lab.press("Compare all");
  await lab.page.getByRole("heading", { name: /^batched was the fastest/ }).waitFor();
  await lab.page.getByRole("radio", { name: "p99" }).check();
  const bars = lab.page.locator(".chart li");
  await bars
    .first()
    .getByText(/\d m?s$/)
    .waitFor();
  assert.match(await bars.last().innerText(), /^durable-object.*\d of 4 failed$/s);
});

test("a stopped comparison is marked as partial, and outlasts a race from it", async (t) => {
  const lab = await open(t, `clients=2&stock=1&instances=1&work_ms=300&${PATIENT}`);
  await offerOnly(lab, ["none", "batched", "durable-object"]);
  await lab.page.route("**/v1/sandboxes", (route) => {
    if (route.request().postDataJSON().strategy !== "batched") return route.continue();
  });
  await lab.press("Compare all");
  await lab.page.getByRole("heading", { name: "Racing batched…" }).waitFor();
  await lab.press("Stop");
  const saved = await lab.save();
  assert.deepEqual(
    [saved.complete, saved.races.length, Object.keys(saved.not_raced)],
    [false, 1, ["batched", "durable-object"]],
  );

  await lab.press("none");
  await lab.press("Try it with a sound lock");
  await assertSeen(lab.page.getByRole("heading", { name: "Sold 1 of 1" }));
  await lab.page.getByRole("heading", { name: "Stopped after 1 of 3 strategies" }).waitFor();
});

// It restarts the Worker, so it comes last.
test("a comparison runs on the database that is shown, and its advice deploys as it stands", async (t) => {
  const lab = await open(t, `strategy=redis-pessimistic&clients=2&work_ms=0&${PATIENT}`);
  assert.ok(await lab.page.getByRole("radio", { name: "PostgreSQL" }).isChecked());
  await offerOnly(lab, ["redis-pessimistic", "mutex"]);
  const sandboxes = watchSandboxes(lab);
  await lab.press("Compare all");
  await lab.page.getByText("it needs PostgreSQL and Redis.").waitFor();
  assert.deepEqual(
    sandboxes.map(({ database }) => database),
    ["postgres", "postgres"],
  );

  const recipe = await lab.page.locator(".recipe").innerText();
  assert.match(recipe, /^scripts\/migrate postgres:/m);
  const shown = Array.from(recipe.matchAll(/^(\w+)="(.*)"$/gm));
  await worker.restart({
    ...Object.fromEntries(Object.keys(backends.vars).map((name) => [name, undefined])),
    ...Object.fromEntries(shown.map(([, name, value]) => [name, backends.vars[name] ?? value])),
  });
  assert.deepEqual((await worker.api.get("/v1/strategies")).body.default, {
    strategy: "redis-pessimistic",
    database: "postgres",
  });
  assert.equal((await worker.api.put("/v1/stock/tea", { quantity: 1 })).status, 200);
});
