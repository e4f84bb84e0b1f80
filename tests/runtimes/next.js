import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { after, describe, test } from "node:test";

import { claimablePort } from "../../scripts/lib/ports.ts";
import { Api, until } from "../support/index.ts";
import { env, project, redis, run, toolPath } from "./support.js";

const built = await run("next", ["build", "--no-lint"], "next");
const port = await claimablePort(0);
const server = spawn(toolPath("next"), ["start", "--hostname", "127.0.0.1", "--port", `${port}`], {
  cwd: project.path("next"),
  env: { ...process.env, ...env },
  stdio: ["ignore", "ignore", "inherit"],
});
const closed = once(server, "close");
after(() => (server.kill(), closed));

const get = async (path) => (await fetch(`http://127.0.0.1:${port}${path}`)).text();
await until("Next to listen", () => get("/").catch(() => false));
const observer = (await project.importPackage()).Locks.fromEnv(env);
const letEnd = (name) => new Api(redis.url, redis.token).post("/", ["SET", `end-${name}`, "1"]);

// Loading a route blocks the server, which on a busy machine would cost the others their leases.
const routes = ["page", "cached-page", "edge-page", "edge-route"];
await letEnd("warm");
for (const route of routes) await get(`/${route}?name=warm`);

test("next build has no warning", () => assert.match(built, /Compiled successfully/));

describe("a lock is held for three leases, as Redis sees it", { concurrency: true }, () => {
  for (const name of routes) {
    test(`in ${name}`, async () => {
      const reply = get(`/${name}?name=${name}`);
      const holder = async () => (await observer.inspect(name)).holders[0];
      try {
        const { fence } = await until("the grant", holder, 30_000);
        await until("three leases", async () => {
          const now = await holder();
          assert.equal(now?.fence, fence, "the lease ran out");
          return now.heldForMs > 15_000;
        });
      } finally {
        await letEnd(name);
      }
      assert.match(await reply, new RegExp(`held ${name} to the end`));
      assert.equal(await holder(), undefined);
    });
  }
});

test("a page that takes a lock is rendered for each request", async () => {
  const fence = async () => Number((await get("/unmarked")).match(/fence (\d+)/)[1]);
  assert.ok((await fence()) < (await fence()));
});
