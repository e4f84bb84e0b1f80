// The tarball, installed outside the checkout, under each tool that users bring.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { copyFile, mkdir, readFile, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { after, test } from "node:test";
import { gzipSync } from "node:zlib";

import { claimablePort } from "../../scripts/lib/ports.ts";
import { Api, fromRoot, launchBrowser, startRedis, times, until } from "../support/index.ts";
import { Project, redisVars } from "./support/project.js";
import { openPage, viteDev, vitePreview } from "./support/vite.js";

const [project, redis] = await Promise.all([Project.install(), startRedis({ origins: "*" })]);
after(() => Promise.all([project.remove(), redis.stop()]));

const installed = (file) => readFile(project.path("node_modules/fencepost", file));

/** Each increment wrote a count of its own, so none overlapped another. */
function assertExclusive(counts, expected) {
  const sorted = counts.flat().sort((a, b) => a - b);
  assert.deepEqual(
    sorted,
    Array.from({ length: expected }, (_, index) => index + 1),
  );
}

test("has no dependencies, and the version of the crates", async () => {
  const manifest = JSON.parse(await installed("package.json"));
  assert.deepEqual(
    Object.keys(manifest).filter((key) => /dependencies/i.test(key)),
    [],
  );
  const cargo = await readFile(fromRoot("Cargo.toml"), "utf8");
  assert.equal(manifest.version, cargo.match(/^version = "(.*)"/m)[1]);
  assert.equal(project.tarball, fromRoot(`dist/fencepost-${manifest.version}.tgz`));
});

test("the wasm is at most 170 KB gzipped", async (t) => {
  const { length } = gzipSync(await installed("dist/fencepost_bg.wasm"));
  t.diagnostic(`${length} bytes`);
  assert.ok(length <= 170_000, `it is ${length} bytes`);
});

test("the wasm holds no path of the machine that built it", async () => {
  const wasm = (await installed("dist/fencepost_bg.wasm")).toString("latin1");
  const sysroot = (await project.run("rustc", ["--print", "sysroot"])).trim();
  const paths = [fromRoot(), `${homedir()}/`, sysroot, "registry/src"];
  assert.deepEqual(
    paths.filter((path) => wasm.includes(path)),
    [],
  );
});

test("installing the checkout's own tools builds nothing", async () => {
  // Were it to build, it would find no js/build here.
  await mkdir(project.path("checkout/scripts"), { recursive: true });
  await copyFile(fromRoot("scripts/prepare"), project.path("checkout/scripts/prepare"));
  const { scripts } = JSON.parse(await readFile(fromRoot("package.json")));
  await writeFile(project.path("checkout/package.json"), JSON.stringify({ scripts }));
  for (const command of ["install", "ci"]) {
    const output = await project.run("npm", [command, "--offline"], { cwd: "checkout" });
    assert.match(output, /> prepare/);
  }
});

test("publint and attw find nothing", async () => {
  const [publint, attw] = await Promise.all([
    project.tool("publint", ["run", project.tarball, "--strict"]),
    project.tool("attw", [project.tarball, "--no-definitely-typed"]),
  ]);
  assert.match(publint, /All good/);
  assert.match(attw, /No problems found/);
});

test("the types are precise, for import and for require", async () => {
  await copyFile(project.path("types/usage.ts"), project.path("types/usage.cts"));
  const flags = "--noEmit --strict --module node16 --target es2022 --lib es2022 --types node";
  const files = ["types/usage.ts", "types/usage.cts"];
  assert.equal(await project.tool("tsc", [...flags.split(" "), ...files]), "");
});

for (const major of [20, 24]) {
  test(`Node ${major} takes contended locks, and can require the package`, async () => {
    const node = (await project.run(fromRoot("scripts/find-node"), [`${major}`])).trim();
    assert.match(await project.run(node, ["--version"]), new RegExp(`^v${major}\\.`));
    const args = ["node/contend.js", redis.url, redis.token, `node-${major}`];
    // Before 20.19 there is no "module-sync" condition, so another build is loaded.
    const asOlderNode = ["--no-experimental-require-module", ...args];
    const outputs = await Promise.all(
      [args, args, asOlderNode].map((each) => project.run(node, each)),
    );
    assertExclusive(
      outputs.map((output) => JSON.parse(output)),
      30,
    );
    assert.equal(
      await project.run(node, ["node/require.cjs"], { env: redisVars(redis) }),
      "required\n",
    );
  });
}

test("a bundle for Node needs no file beside it, from import or require", async () => {
  const flags = "--bundle --platform=node --format=esm --outdir=bundles".split(" ");
  await project.tool("esbuild", ["node/require.cjs", "node/contend.js", ...flags]);
  const node = (...args) => project.run(process.execPath, args, { env: redisVars(redis) });
  assert.equal(await node("bundles/require.js"), "required\n");
  assertExclusive(
    JSON.parse(await node("bundles/contend.js", redis.url, redis.token, "bundle")),
    10,
  );
});

test("a plain TypeScript Worker takes contended locks under wrangler dev", async (t) => {
  const port = await claimablePort(0);
  const vars = Object.entries(redisVars(redis)).flatMap((entry) => ["--var", entry.join(":")]);
  const args = ["dev", "--ip", "127.0.0.1", "--port", `${port}`, "--inspector-port", "0", ...vars];
  const wrangler = spawn(fromRoot("node_modules/.bin/wrangler"), args, {
    cwd: project.path("worker"),
    detached: true,
  });
  const closed = once(wrangler, "close");
  t.after(() => (process.kill(-wrangler.pid), closed));
  let output = "";
  for (const stream of [wrangler.stdout, wrangler.stderr]) {
    stream.on("data", (text) => (output += text));
  }
  await until("wrangler to be ready", () => {
    assert.equal(wrangler.exitCode, null, output);
    return output.includes("Ready on");
  });

  const api = new Api(`http://127.0.0.1:${port}`);
  const replies = await times(20, () => api.get("/increment/fair/wrangler"));
  assertExclusive(
    replies.map(({ body }) => body),
    20,
  );
});

test("tabs of Chromium take contended locks, through Vite's server and through its build", async (t) => {
  const browser = await launchBrowser();
  const sites = [await viteDev(project), await vitePreview(project)];
  t.after(() => Promise.all([browser, ...sites].map((each) => each.close())));
  const pages = await Promise.all(sites.map((site) => openPage(browser, site)));
  const contend = (server) => globalThis.contend(server, "chromium");
  const server = { url: redis.url, token: redis.token };
  assertExclusive(await Promise.all(pages.map((page) => page.evaluate(contend, server))), 8);
});
