// The code in today's manual, and in the release's, compiles as a user's project would compile it.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { copyFileSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { promisify } from "node:util";

import { fromRoot } from "../../scripts/lib/root.ts";
import { load } from "../release/fixtures.ts";
import { readSnippets } from "./snippets.ts";

const today = readSnippets(fromRoot("."));
const released = load("manual")
  .snippets.filter(({ code }) => today.every((snippet) => snippet.code !== code))
  .map((snippet) => ({ ...snippet, place: `released/${snippet.place}` }));
const { rust, typescript } = Object.groupBy([...today, ...released], ({ isRust }) =>
  isRust ? "rust" : "typescript",
);

/** A compiler's errors then name the page and the line where the snippet starts. */
const nameOf = ({ place }) => place.toLowerCase().replace(/\W/g, "_");

/** Under target/, a project keeps its path, and so its cache, from run to run. */
function project(name, files) {
  const directory = fromRoot("target/manual", name);
  rmSync(directory, { recursive: true, force: true });
  mkdirSync(directory, { recursive: true });
  for (const [file, text] of Object.entries(files)) writeFileSync(join(directory, file), text);
  return directory;
}

async function compile(cwd, program, ...args) {
  const env = { ...process.env, CARGO_TARGET_DIR: fromRoot("target/outside") };
  await promisify(execFile)(program, args, { cwd, env }).catch(({ message, stdout }) =>
    assert.fail(message + stdout),
  );
}

describe("the manual", { concurrency: true }, () => {
  test("its Rust compiles", async () => {
    assert.ok(today.some(({ isRust }) => isRust));
    const asModule = (code) =>
      /\bfn main\(/.test(code)
        ? code
        : `use crate::surroundings::*; async fn snippet() -> Outcome {\n${code}Ok(()) }`;
    // A failure of the work under a lock must not slip past a snippet's `?`.
    const lintsOf = (snippet) => (today.includes(snippet) ? "#[deny(unused_must_use)]" : "");
    const directory = project("rust", {
      ...Object.fromEntries(
        rust.map((snippet) => [`${nameOf(snippet)}.rs`, asModule(snippet.code)]),
      ),
      "lib.rs": `#![allow(warnings)]
        #[path = ${JSON.stringify(fromRoot("tests/manual/surroundings.rs"))}] mod surroundings;
        ${rust.map((snippet) => `${lintsOf(snippet)} mod ${nameOf(snippet)};`).join("")}`,
      // TLS adds no names, and takes long to build.
      "Cargo.toml": `
        package = { name = "manual", edition = "2024" }
        lib.path = "lib.rs"
        [workspace]
        [dependencies]
        tokio = { version = "1", features = ["macros", "rt"] }
        [dependencies.fencepost]
        path = ${JSON.stringify(fromRoot("core"))}
        default-features = false
        features = ["reqwest", "redis", "postgres", "mysql"]`,
    });
    copyFileSync(fromRoot("Cargo.lock"), join(directory, "Cargo.lock"));
    await compile(directory, "cargo", "check", "--quiet");
  });

  test("its TypeScript compiles", async () => {
    assert.ok(today.some(({ isRust }) => !isRust));
    // A Worker's handlers take the types of their parameters from this.
    const asModule = (code) =>
      code.replace(/^(export default \{[^]*^\});$/m, "$1 satisfies ExportedHandler;");
    const directory = project("typescript", {
      ...Object.fromEntries(
        typescript.map((snippet) => [`${nameOf(snippet)}.ts`, asModule(snippet.code)]),
      ),
      "tsconfig.json": JSON.stringify({
        extends: fromRoot("examples/tsconfig.json"),
        compilerOptions: { moduleDetection: "force" },
        include: ["*.ts", fromRoot("tests/manual/surroundings.d.ts")],
      }),
    });
    await compile(directory, fromRoot("node_modules/.bin/tsc"));
  });
});
