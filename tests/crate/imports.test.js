// A crate reads in one direction: no two of its top-level modules use each other, however indirectly.
import assert from "node:assert/strict";
import { globSync, readFileSync } from "node:fs";
import { test } from "node:test";

import { fromRoot } from "../../scripts/lib/root.ts";

const code = (path) => readFileSync(path, "utf8").replace(/\/\/.*/g, "");

/** The first name of each path in a `use` tree such as `{a::{b, c}, d}`. */
function firstNames(tree) {
  let depth = 0;
  const outer = tree.replace(/[{}]|[^{}]+/g, (part) => {
    depth += { "{": 1, "}": -1 }[part] ?? 0;
    return depth <= 1 && /[^{}]/.test(part) ? part : "";
  });
  return outer.split(",").flatMap((path) => /\w+/.exec(path) ?? []);
}

/** Each module, with those that it uses, by their names or by what the root exports of them. */
function uses(crate) {
  const source = fromRoot(crate, "src");
  const files = globSync("**/*.rs", { cwd: source });
  const moduleOf = (file) => file.split(/[/.]/)[0];
  const homes = new Map(files.map(moduleOf).map((name) => [name, name]));
  for (const root of files.filter((file) => /^(lib|main)\.rs$/.test(file))) {
    const exports = code(`${source}/${root}`).matchAll(/use (?:crate::|self::)?(\w+)::([^;]+);/g);
    for (const [, module, names] of exports) {
      if (homes.get(module) !== module) continue;
      for (const name of names.match(/\w+/g)) if (!homes.has(name)) homes.set(name, module);
    }
  }
  const used = new Map(files.map((file) => [moduleOf(file), new Set()]));
  for (const file of files) {
    for (const [, tree] of code(`${source}/${file}`).matchAll(/\bcrate::(\{[^;]+|\w+)/g)) {
      for (const name of firstNames(tree)) used.get(moduleOf(file)).add(homes.get(name));
    }
  }
  return used;
}

function findCycle(used, path) {
  for (const next of used.get(path.at(-1)) ?? []) {
    if (next === path[0] && path.length > 1) return [...path, next];
    const cycle = path.includes(next) ? undefined : findCycle(used, [...path, next]);
    if (cycle) return cycle;
  }
}

for (const crate of ["api", "cli", "core", "gateway", "js", "service", "worker"]) {
  test(`the modules of ${crate}/ use each other in no circle`, () => {
    const used = uses(crate);
    assert.ok([...used.values()].some((names) => names.size > 0));
    for (const module of used.keys()) assert.equal(findCycle(used, [module]), undefined);
  });
}
