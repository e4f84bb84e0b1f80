// One set of cases on every store and host, and on the browser's own locks.
import assert from "node:assert/strict";
import { after, describe, test } from "node:test";

import { Api, launchBrowser, startRedis, Worker } from "../support/index.ts";
import { casesFor, runCase } from "./project/suites/index.js";
import { Project, redisVars } from "./support/project.js";
import { openPage, vitePreview } from "./support/vite.js";
import { startInWorkerd } from "./support/workerd.js";

const LOCKS_TOKEN = "only-for-locks";

const project = await Project.install();
const nodes = await Promise.all([0, 1, 2].map(() => startRedis({ origins: "*" })));
const [{ Locks }, worker, plainWorker, browser, site] = await Promise.all([
  project.importPackage(),
  Worker.start({ vars: { CORS_ORIGINS: "*", LOCKS_TOKEN } }),
  startInWorkerd(project, "worker/index.ts", redisVars(nodes[0])),
  launchBrowser(),
  vitePreview(project),
]);
const page = await openPage(browser, site);
after(async () => {
  await Promise.all([browser.close(), site.close(), worker.stop(), plainWorker.stop()]);
  await Promise.all([project.remove(), ...nodes.map((node) => node.stop())]);
});

const address = ({ url, token }) => ({ url, token });
const redis = address(nodes[0]);
const stores = {
  "navigator.locks": { kind: "navigator" },
  memory: { kind: "memory" },
  Redis: { kind: "redis", options: redis },
  spin: { kind: "redis", options: { ...redis, protocol: "spin" } },
  pubsub: { kind: "redis", options: { ...redis, protocol: "pubsub", keyLocking: true } },
  Redlock: { kind: "redlock", options: nodes.map(address) },
  D1: { kind: "d1" },
  service: { kind: "service", options: { url: worker.url, token: LOCKS_TOKEN } },
};

const hosts = {
  Node: {
    stores: ["memory", "Redis", "spin", "pubsub", "Redlock", "service"],
    run: (store, title) => runCase(Locks, store, title),
  },
  workerd: {
    stores: ["memory", "Redis", "D1", "service"],
    async run(store, title) {
      const reply = await new Api(plainWorker.directUrl).post("/case", { store, title });
      assert.equal(reply.body, "ok");
    },
  },
  Chromium: {
    stores: ["navigator.locks", "memory", "Redis", "service"],
    run: (store, title) => page.evaluate((args) => globalThis.runCase(...args), [store, title]),
  },
};

// Side by side, since most of the time goes in waiting for leases.
describe("behaviour", { concurrency: true }, () => {
  for (const [host, { stores: names, run }] of Object.entries(hosts)) {
    for (const name of names) {
      describe(`${name} in ${host}`, { concurrency: 1 }, () => {
        for (const title of Object.keys(casesFor(stores[name]))) {
          test(title, { timeout: 120_000 }, () => run(stores[name], title));
        }
      });
    }
  }
});

test("the service refuses a wrong token, and names too long for it", async () => {
  const wrong = Locks.service({ url: worker.url, token: "wrong" });
  const refusal = { code: "unavailable", message: /refused the token \(401\): \w/ };
  await assert.rejects(wrong.acquire("a", { ifAvailable: true }), refusal);
  const locks = Locks.service(stores.service.options);
  await assert.rejects(locks.acquire("a".repeat(201)), { code: "invalid", message: /200/ });
});
