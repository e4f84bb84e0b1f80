// Installs the last commit's command by its git URL, and makes the README's first sale with it.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { pathToFileURL } from "node:url";

import { fromRoot } from "../../scripts/lib/root.ts";

const README_URL = "http://127.0.0.1:8787";

/** The `curl` commands of the README's first block that makes a sale. */
function firstSale() {
  const blocks = readFileSync(fromRoot("README.md"), "utf8").split("```");
  const block = blocks.find((text) => text.startsWith("sh\n") && text.includes("/decrease"));
  return block.replaceAll("\\\n", "").match(/^curl .*/gm);
}

test("installed from git, fencepost serve makes the README's first sale", async (context) => {
  const cwd = mkdtempSync(join(tmpdir(), "fencepost-install."));
  context.after(() => rmSync(cwd, { recursive: true }));
  const env = { ...process.env, CARGO_TARGET_DIR: undefined, API_TOKEN: "dev" };
  const commit = execFileSync("git", ["-C", fromRoot(), "rev-parse", "HEAD"]).toString().trim();
  const source = ["--git", `${pathToFileURL(fromRoot())}`, "--rev", commit];

  const startMs = performance.now();
  execFileSync("cargo", ["install", ...source, "fencepost-cli", "--locked", "--root", cwd], {
    cwd,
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
    const replies = firstSale().map((command) => {
      assert.ok(command.includes(README_URL), command);
      const options = { cwd, env, stdio: "pipe" };
      return JSON.parse(execFileSync("sh", ["-c", command.replace(README_URL, url)], options));
    });
    assert.equal(replies.at(-1).on_hand, replies[0].on_hand - 1);
    const installSeconds = Math.round((installedMs - startMs) / 1000);
    const saleMs = Math.round(performance.now() - installedMs);
    context.diagnostic(`installed in ${installSeconds} s, and sold ${saleMs} ms later`);
    assert.ok(existsSync(join(cwd, "fencepost.db")));
  } finally {
    server.kill();
    await exited;
  }
});
