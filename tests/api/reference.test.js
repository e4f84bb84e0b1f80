// The page at /docs, as a reader in Chromium sees it.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { after, test } from "node:test";
import { promisify } from "node:util";

import { fromRoot, isWorker, launchBrowser, startHost } from "../support/index.ts";
import { expectStatus } from "./helpers.js";

const [host, browser] = await Promise.all([startHost(), launchBrowser()]);
after(() => Promise.all([browser.close(), host.stop()]));

const openapi = await expectStatus(200, host.api.get("/openapi.json"));
const page = await browser.newPage();
page.setDefaultTimeout(120_000);
await page.goto(`${host.url}/docs`);

const ONCE = {
  skip: isWorker && "only on a server: the Worker's page has the same text and style",
};

/** What each command prints, when they are pasted into one shell. */
async function paste(commands, variables) {
  const env = { PATH: process.env.PATH, FENCEPOST_URL: host.url, ...variables };
  const script = commands.map((command) => `${command}\nprintf '\\0'\n`).join("");
  const { stdout } = await promisify(execFile)("sh", ["-ec", script], { env, maxBuffer: 1e8 });
  return stdout.split("\0").slice(0, -1);
}

test("the checkout runs as it is written, with the replies that are shown", async () => {
  const commands = await page.locator(".checkout pre:not(:has(samp))").allTextContents();
  const shown = await page.locator(".checkout samp").allTextContents();
  const replies = await paste(commands, { TOKEN: host.api.token });
  assert.equal(replies.length, shown.length);
  for (const [index, reply] of replies.entries()) {
    const parts = shown[index].replaceAll(/\s/g, "").split("…");
    assert.match(reply.trim(), RegExp(`^${parts.map(RegExp.escape).join(".*")}$`));
  }
  const { items } = await expectStatus(200, host.api.get("/v1/stock/sample-tea/movements"));
  assert.deepEqual(
    items.map(({ reason, delta }) => `${reason} ${delta}`),
    ["set 10", "confirm -2"],
  );
});

test("each route has an example that the API understands", ONCE, async () => {
  const examples = await page.$$eval(".route > div", (routes) =>
    routes.map((route) => ({ name: route.id, command: route.querySelector("pre")?.textContent })),
  );
  assert.equal(examples.length, Object.values(openapi.paths).flatMap(Object.keys).length);
  assert.deepEqual(
    examples.filter(({ command }) => !command).map(({ name }) => name),
    ["stepLockQueue", "stepLockQueues"],
  );
  const sandbox = await host.api.sandbox({ strategy: "batched" });
  const { lease } = await expectStatus(200, sandbox.post("/v1/locks/other/acquire", {}));
  for (const { name, command } of examples.filter(({ command }) => command)) {
    const attempt = (TOKEN) =>
      paste([`${command} -o /dev/null -w '%{http_code}'`], {
        TOKEN,
        KEY: name,
        ID: "ann",
        LEASE: lease,
      });
    let [status] = await attempt(sandbox.token);
    if (status === "401") [status] = await attempt(host.api.token);
    assert.match(status, /^(200|201|404|409)$/, command);
  }
});

test("lists, nested objects and unions show what is in them", ONCE, async () => {
  /** A route's fields as `lines.sku: Id`. */
  const fieldsOf = (route) =>
    page.$$eval(`#${route} .fields > li`, (fields) =>
      fields.map((field) => {
        const path = [];
        for (let it = field; it; it = it.parentElement.closest("li"))
          path.unshift(it.firstChild.textContent);
        return `${path.join(".")}: ${field.querySelector(".type").textContent}`;
      }),
    );
  for (const [route, field] of [
    ["createHold", "lines: list of Line, 1 to 500 items"],
    ["createHold", "lines.sku: Id"],
    ["createHold", "ttl_seconds: integer, 1 to 31,622,400, optional"],
    ["listHolds", "items: list of Hold"],
    ["listHolds", "items.status: held | confirmed | cancelled | expired"],
    ["listHolds", "next: string or null"],
    ["createTransaction", "steps.op: confirmHold"],
    ["listEvents", "items.data.holdings.symbol: Id"],
    ["checkHealth", "checks: map of names to string"],
    ["insufficient_stock", "insufficient_stock.shortages.requested: integer"],
  ])
    assert.ok((await fieldsOf(route)).includes(field), `${route} lacks ${field}`);
  const vague = page.locator(".route .fields > li", {
    has: page.locator("> .type", { hasText: /^(list of )?(object|array)\b/ }),
    hasNot: page.locator(".fields"),
  });
  assert.deepEqual(await vague.allTextContents(), []);
});

test("every code is explained, and each route names its tokens", ONCE, async () => {
  for (const code of openapi.components.schemas.Code.enum)
    assert.match(await page.locator(`#${code} > p`).textContent(), /\w+ \w+ \w+/, code);
  const text = (route) => page.locator(`#${route}`).textContent();
  assert.match(await text("confirmHold"), /not_held 409It is no longer held/);
  assert.match(await text("getStock"), /takes API_TOKEN, STOREFRONT_TOKEN or/);
  assert.match(await text("checkHealth"), /needs no token/);
});

test("every link leads somewhere, and one leads back to the lab where there is one", async () => {
  const links = await page.$$eval("a", (all) => all.map((link) => link.getAttribute("href")));
  const ids = await page.$$eval("[id]", (all) => all.map(({ id }) => `#${id}`));
  assert.equal(new Set(ids).size, ids.length);
  const away = links.filter((link) => !ids.includes(link));
  assert.deepEqual(away, isWorker ? ["/", "/openapi.json"] : ["/openapi.json"]);
  for (const path of away) await expectStatus(200, host.api.get(path));
});

for (const [width, colorScheme] of [
  [1280, "light"],
  [390, "dark"],
]) {
  test(`at ${width} px, ${colorScheme}, it fits and splits no name`, ONCE, async () => {
    await page.setViewportSize({ width, height: 844 });
    await page.emulateMedia({ colorScheme });
    await page.$$eval("details", (all) => all.forEach((details) => (details.open = false)));
    await page.getByRole("link", { name: "confirm the hold" }).click();
    assert.ok(await page.locator("#confirmHold").isVisible(), "a link opens its route");
    assert.ok((await page.getByRole("banner").boundingBox()).y === 0, "the way back stays in view");

    await page.evaluate(readFileSync(fromRoot("node_modules/axe-core/axe.min.js"), "utf8"));
    const { violations } = await page.evaluate(() =>
      globalThis.axe.run(
        { exclude: [".route:not([open]) > div"] },
        { resultTypes: ["violations"] },
      ),
    );
    assert.deepEqual(
      violations.map(({ id, nodes }) => `${id}: ${nodes[0].html}`),
      [],
    );

    await page.$$eval("details", (all) => all.forEach((details) => (details.open = true)));
    const misfits = await page.$$eval("code, .type > a, .fields b", (names) =>
      names
        .filter((name) => {
          const boxes = [...name.getClientRects()];
          return boxes.some(({ top, right }) => top >= boxes[0].bottom || right > innerWidth);
        })
        .map((name) => name.textContent),
    );
    assert.deepEqual(misfits, []);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), width);
  });
}
