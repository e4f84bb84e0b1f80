// Installs the last commit's command in both ways that the manual shows, and makes the README's sale.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";

import { fromRoot } from "../../scripts/lib/root.ts";
import { follow, readBlocks } from "../manual/reader.ts";

const [, start, sale] = readBlocks("README.md");
const directory = mkdtempSync(join(tmpdir(), "fencepost-install."));
after(() => rmSync(directory, { recursive: true }));
const clone = join(directory, "clone");
execFileSync("git", ["clone", "--quiet", fromRoot(), clone]);

// They share one build directory, so only the first one's time is that of a cold build.
for (const [way, install, from] of [
  ["from a clone", start.code.split("\n")[0], clone],
  [
    "by its git URL",
    `cargo install --git ${pathToFileURL(clone)} fencepost-cli --locked`,
    directory,
  ],
]) {
  test(`installed ${way}, fencepost serve makes the README's first sale`, async (context) => {
    const cwd = mkdtempSync(join(directory, "user."));
    const cargo = { CARGO_TARGET_DIR: join(directory, "target"), CARGO_INSTALL_ROOT: cwd };
    const env = { ...process.env, ...cargo, API_TOKEN: "dev" };

    const startMs = performance.now();
    execFileSync("bash", ["-c", install], {
      cwd: from,
      env,
      stdio: ["ignore", "ignore", "inherit"],
    });
    const installedMs = performance.now();

    const server = spawn(join(cwd, "bin/fencepost"), ["serve", "--listen", "127.0.0.1:0"], {
      cwd,
      env,
      stdio: ["ignore", "pipe", "inherit"],
    });
    const exited = once(server, "exit");
    try {
      const lines = createInterface(server.stdout)[Symbol.asyncIterator]();
      const [url] = /http:\S+/.exec((await lines.next()).value);
      assert.match(await follow([sale], url), /"on_hand":100,.*"on_hand":99,/s);
      const installSeconds = Math.round((installedMs - startMs) / 1000);
      const saleMs = Math.round(performance.now() - installedMs);
      context.diagnostic(`installed in ${installSeconds} s, and sold ${saleMs} ms later`);
      assert.ok(existsSync(join(cwd, "fencepost.db")));
    } finally {
      server.kill();
      await exited;
    }
  });
}
