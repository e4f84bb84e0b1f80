// The lab reads in one direction: no two of its files, or of its folders, import each other.
import assert from "node:assert/strict";
import { globSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";

import { fromRoot } from "../../scripts/lib/root.ts";

const source = fromRoot("www/src");

/** Every `[importer, imported]`, of types too. */
const imports = globSync("**/*.{ts,tsx}", { cwd: source }).flatMap((file) => {
  const paths = readFileSync(join(source, file), "utf8").matchAll(/(?:from|import) "(\.[^"]+)"/g);
  return Array.from(paths, ([, path]) => [file, join(dirname(file), path)]);
});

/** What is left when all that imports nothing has been taken away, over and over. */
function circles(edges) {
  const importers = new Set(edges.map(([importer]) => importer));
  const left = edges.filter(([, imported]) => importers.has(imported));
  return left.length < edges.length ? circles(left) : left;
}

test("the lab's files import each other in no circle", () => {
  assert.ok(imports.length > 100);
  assert.deepEqual(circles(imports), []);
});

test("nor do its folders", () => {
  const folders = imports.map((edge) => edge.map((path) => path.split("/")[0]));
  assert.deepEqual(circles(folders.filter(([from, to]) => from !== to)), []);
});
