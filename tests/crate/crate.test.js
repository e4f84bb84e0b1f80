import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { copyFileSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";

import { fromRoot } from "../../scripts/lib/root.ts";
import { Server } from "../../scripts/lib/server.ts";

// A directory of its own, so that these builds do not undo the workspace's.
const env = { ...process.env, CARGO_TARGET_DIR: fromRoot("target/outside") };
const cargo = (cwd, ...args) => execFileSync("cargo", args, { cwd, env, encoding: "utf8" });

test("a crate outside the checkout runs the fence example on fencepost from git", async (t) => {
  const postgres = await Server.start("postgres");
  t.after(() => postgres.stop());
  const outside = mkdtempSync(join(tmpdir(), "fencepost-user."));
  t.after(() => rmSync(outside, { recursive: true }));
  mkdirSync(join(outside, "src"));
  copyFileSync(fromRoot("core/examples/fenced.rs"), join(outside, "src/main.rs"));
  copyFileSync(fromRoot("Cargo.lock"), join(outside, "Cargo.lock"));
  writeFileSync(
    join(outside, "Cargo.toml"),
    `[package]
name = "user"
edition = "2024"

[dependencies]
fencepost = { git = "${pathToFileURL(fromRoot("."))}", default-features = false, features = ["postgres"] }
tokio = { version = "1", features = ["macros", "rt"] }
`,
  );
  const printed = cargo(outside, "run", "--quiet", postgres.url);
  assert.match(printed, /^the next holder left 50\nrefused: .*\nthe balance is 50\n$/);
});

test("cargo package builds the crate from its packaged files", () => {
  const options = ["--quiet", "--package", "fencepost", "--allow-dirty", "--no-default-features"];
  cargo(fromRoot("."), "package", ...options);
  const files = cargo(fromRoot("."), "package", "--list", ...options).split("\n");
  for (const file of ["README.md", "LICENSE-MIT", "src/store/redis/fair.lua"]) {
    assert.ok(files.includes(file), file);
  }
});
