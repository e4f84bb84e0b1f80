// Installs the last commit by its git URL, with none of this checkout's tools or builds.
import assert from "node:assert/strict";
import { cp, mkdtemp, readdir, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { after, test } from "node:test";

import { Project } from "../package/support/project.js";
import { fromRoot } from "../support/index.ts";

const project = new Project();
project.directory = await mkdtemp(join(tmpdir(), "fencepost-git."));
after(() => project.remove());

const isOurs = (directory) => directory.startsWith(fromRoot());
const PATH = process.env.PATH.split(delimiter)
  .filter((directory) => !isOurs(directory))
  .concat(dirname(process.execPath))
  .join(delimiter);

await writeFile(project.path("package.json"), '{ "type": "module" }');
const commit = (await project.run("git", ["-C", fromRoot(), "rev-parse", "HEAD"])).trim();
const url = `git+${pathToFileURL(fromRoot())}#${commit}`;
const env = { PATH, CARGO_TARGET_DIR: undefined };
await project.run("npm", ["install", "--no-audit", "--no-fund", url], { env });

test("it gives the package, and nothing else", async () => {
  const list = async (path) => (await readdir(project.path(path))).filter((it) => it[0] !== ".");
  assert.deepEqual(await list("node_modules"), ["fencepost"]);
  assert.deepEqual(await list("node_modules/fencepost/js"), ["dist"]);
});

for (const [type, load] of [
  ["module", 'import { Locks } from "fencepost"'],
  ["commonjs", 'const { Locks } = require("fencepost")'],
]) {
  test(`a ${type} file takes a lock`, async () => {
    const code = `${load}; Locks.memory().request("taken", (lock) => console.log(lock.name))`;
    const args = [`--input-type=${type}`, "--eval", code];
    assert.equal(await project.run(process.execPath, args), "taken\n");
  });
}

test("it has its types, for import and for require", async () => {
  const files = ["usage.ts", "usage.cts"];
  const usage = fromRoot("tests/package/project/types/usage.ts");
  await Promise.all(files.map((file) => cp(usage, project.path(file))));
  const flags = "--noEmit --strict --module node16 --target es2022 --lib es2022 --types node";
  const roots = ["--typeRoots", fromRoot("node_modules/@types")];
  assert.equal(await project.tool("tsc", [...flags.split(" "), ...roots, ...files]), "");
});
