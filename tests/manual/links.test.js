// Every page, heading and source file that the manual or the code points to is there.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";

import { fromRoot } from "../../scripts/lib/root.ts";

const read = (file) => readFileSync(fromRoot(file), "utf8");
const prose = (page) => read(page).replace(/^```[^]*?^```/gm, "");
const git = (...args) =>
  execFileSync("git", args, { cwd: fromRoot(), encoding: "utf8" }).trim().split("\n");
const pages = git("ls-files", "*.md");

/** As GitHub makes them. */
function anchorsOf(page) {
  return (prose(page).match(/(?<=^#+ ).*/gm) ?? []).map((heading) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );
}

function assertResolve(links) {
  assert.ok(links.length > 0);
  const broken = links.filter(({ target }) => {
    const [file, anchor] = target.split("#");
    return !existsSync(fromRoot(file)) || (anchor && !anchorsOf(file).includes(anchor));
  });
  assert.deepEqual(broken, []);
}

function findInPages(pattern, targetOf) {
  return pages.flatMap((from) =>
    (prose(from).match(pattern) ?? []).map((link) => ({ from, target: targetOf(link, from) })),
  );
}

test("the manual's links resolve", () => {
  assertResolve(
    findInPages(/(?<=\]\()(?!https?:)[^)]+/g, (link, from) =>
      link.startsWith("#") ? from + link : join(dirname(from), link),
    ),
  );
});

test("the source files and scripts that the manual names exist", () => {
  const path = /(?<=`)(api|cli|core|gateway|js|scripts|service|tests|worker|www)\/[\w./-]+(?=`)/g;
  const isBuilt = ({ target }) => /\/(dist|build)\b/.test(target);
  assertResolve(findInPages(path, (link) => link).filter((link) => !isBuilt(link)));
});

test("the pages that code, errors and the lab name exist", () => {
  const pattern = String.raw`docs/[a-z-]+\.md(#[a-z0-9-]+)?`;
  const lines = git("grep", "-oE", pattern, "--", ":!*.md", ":!tests/release/fixtures");
  assertResolve(lines.map((line) => line.split(":")).map(([from, target]) => ({ from, target })));
});
