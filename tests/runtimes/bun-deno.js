import assert from "node:assert/strict";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";

import { env, project, redis, run, toolPath } from "./support.js";

// Far from any node_modules.
const elsewhere = await mkdtemp(join(tmpdir(), "fencepost-bundles."));
after(() => rm(elsewhere, { recursive: true }));

async function assertContends(program, ...args) {
  const all = [...args, redis.url, redis.token, crypto.randomUUID()];
  assert.equal(await project.run(program, all, { env }), "[1,2,3,4,5,6,7,8,9,10]\n");
}

test("Bun takes contended locks", () => assertContends(toolPath("bun"), "contend.js"));

for (const target of ["bun", "node", "browser"]) {
  test(`bun build --target ${target} gives a bundle that needs no file beside it`, async () => {
    const bundle = join(elsewhere, `${target}.mjs`);
    await run("bun", ["build", "contend.js", "--target", target, "--outfile", bundle]);
    await assertContends(target === "bun" ? toolPath("bun") : process.execPath, bundle);
  });
}

test("bun build --compile gives a program that takes contended locks", async () => {
  const program = join(elsewhere, "compiled");
  await run("bun", ["build", "contend.js", "--compile", "--outfile", program]);
  await assertContends(program);
});

test("Deno takes contended locks with no permission but to reach Redis", async () => {
  const allow = `--allow-net=${new URL(redis.url).host}`;
  await assertContends(toolPath("deno"), "run", "--no-prompt", allow, "contend.js");
});
