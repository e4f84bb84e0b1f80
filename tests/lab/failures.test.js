import assert from "node:assert/strict";
import { after, before, test } from "node:test";

import { launchBrowser, TcpProxy, Worker } from "../support/index.ts";
import { Lab } from "./lab.js";

let worker, browser;

before(async () => {
  [worker, browser] = await Promise.all([
    Worker.start({ vars: { SANDBOX_REQUESTS: "40" } }),
    launchBrowser(),
  ]);
});

after(() => Promise.all([browser?.close(), worker?.stop()]));

async function proxied(t) {
  const proxy = await TcpProxy.start(worker.url);
  t.after(() => proxy.stop());
  return proxy;
}

function takeDown(proxy) {
  proxy.isRefusing = true;
  proxy.cut();
}

test("a server that is down is named, and the lab works again when it is back", async (t) => {
  const proxy = await proxied(t);
  const lab = await Lab.open(t, browser, `${proxy.url}/?strategy=batched&clients=2`);
  takeDown(proxy);
  assert.match(
    await lab.run(),
    new RegExp(`The server is not answering.*127.0.0.1:${proxy.port}`, "s"),
  );
  await lab.assertAccessible();
  proxy.isRefusing = false;
  assert.equal(await lab.run(), "held");
});

test("a server that goes down during a race leaves its lanes, and no verdict", async (t) => {
  const proxy = await proxied(t);
  const query = "strategy=durable-object&work_ms=1000&stock=30&wait_ms=120000";
  const lab = await Lab.open(t, browser, `${proxy.url}/?${query}`);
  await lab.press("Run");
  await lab.lanes.first().waitFor();
  takeDown(proxy);
  assert.match(await lab.alert(), /The server is not answering/);
  assert.ok((await lab.lanes.count()) > 0);
  assert.equal(await lab.page.locator("[data-verdict]").count(), 0);
});

test("a server that goes down ends the playground", async (t) => {
  const proxy = await proxied(t);
  const lab = await Lab.open(t, browser, proxy.url);
  await lab.press("Start the playground");
  const holder = lab.page.locator("[data-state=holding]");
  await holder.waitFor();
  takeDown(proxy);
  await holder.getByRole("button", { name: "Write" }).click();
  assert.match(await lab.alert(), /The server is not answering/);
});

test("an expired sandbox says so, in a race and in the playground", async (t) => {
  const lab = await Lab.open(t, browser, `${worker.url}/?strategy=batched&clients=2`);
  await lab.page.route("**/v1/sandboxes", async (route) => {
    const response = await route.fetch();
    await worker.d1("UPDATE sandboxes SET expires_at = 0");
    await route.fulfill({ response });
  });
  assert.match(await lab.run(), /The sandbox has expired.*Start again/s);
  await lab.press("Start the playground");
  const playground = lab.page.getByRole("region", { name: "Lock playground" });
  assert.match(await playground.getByRole("alert").innerText(), /The sandbox has expired/);

  await lab.page.unrouteAll();
  await lab.press("Run");
  assert.equal(await lab.page.locator("[data-verdict]").getAttribute("data-verdict"), "held");
});

test("a 429 names the limit", async (t) => {
  const lab = await Lab.open(t, browser, `${worker.url}/?clients=100`);
  assert.match(await lab.run(), /The server's limit was reached.*40 requests/s);
});

test("a deployment without sandboxes says how to turn them on", async (t) => {
  await worker.restart({ SANDBOXES: undefined });
  const lab = await Lab.open(t, browser, worker.url);
  assert.match(await lab.alert(), /Sandboxes are off.*Set SANDBOXES/s);
  lab.assertClean();
});
