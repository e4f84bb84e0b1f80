import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { promisify } from "node:util";

import { fromRoot, isWorker, NativeServer, startHost, workerOnly } from "../support/index.ts";
import { expectStatus } from "./helpers.js";

/** The hosts parse with the same code, so they share the phases, except in `scripts/prove hosts`. */
const SHARE = isWorker ? "examples,fuzzing" : "examples,coverage";
const PHASES = process.env.EVERY_PHASE ? "examples,coverage,fuzzing" : SHARE;

const host = await startHost();
const scratch = mkdtempSync(join(tmpdir(), "fencepost-openapi."));
after(async () => {
  await host.stop();
  rmSync(scratch, { recursive: true });
});

const document = await expectStatus(200, host.api.get("/openapi.json"));

test("the document is OpenAPI 3.1, and every reference in it resolves", () => {
  assert.equal(document.openapi, "3.1.0");
  const references = [
    ...JSON.stringify(document).matchAll(/"\$ref":"#\/components\/schemas\/(.*?)"/g),
  ];
  assert.ok(references.length > 100);
  assert.deepEqual(
    references.map(([, name]) => name).filter((name) => !document.components.schemas[name]),
    [],
  );
});

test(
  "a server has the Worker's operations, with the same schemas",
  workerOnly("it compares the two"),
  async (context) => {
    const server = await NativeServer.start();
    context.after(() => server.stop());
    assert.deepEqual(await expectStatus(200, server.api.get("/openapi.json")), document);
  },
);

test("the reference page has every route, and loads nothing", async () => {
  const { headers, body: page } = await host.api.get("/docs");
  for (const path of Object.keys(document.paths))
    assert.ok(page.includes(`</b> ${path}</code>`), path);
  assert.match(headers.get("content-security-policy"), /^default-src 'none'/);
  assert.doesNotMatch(page, /<script|https?:/);
  for (const [, anchor] of page.matchAll(/href='#(.*?)'/g))
    assert.ok(page.includes(`id='${anchor}'`), anchor);
});

test("Schemathesis finds no 5xx and no mismatch with the document", async () => {
  const sandbox = await host.api.sandbox({ strategy: "batched" });
  await expectStatus(201, sandbox.post("/v1/accounts", { id: "ann", balance: "1000" }));
  const env = {
    ...process.env,
    URL: host.directUrl,
    TOKEN: sandbox.token,
    SCHEMATHESIS_HOOKS: fromRoot("tests/api/schemathesis_hooks.py"),
    PYTHONDONTWRITEBYTECODE: "1",
  };
  const options = [
    ...["--config-file", fromRoot("tests/api/schemathesis.toml")],
    ...["run", `${env.URL}/openapi.json`, "--header", `Authorization: Bearer ${env.TOKEN}`],
    ...["--phases", PHASES],
  ];
  const { stdout } = await promisify(execFile)("schemathesis", options, {
    cwd: scratch,
    env,
  }).catch((error) => assert.fail(error.stdout + error.stderr || error));
  if (process.env.SHOW_LOGS) console.error(stdout);

  const succeeded = readFileSync(join(scratch, "succeeded.txt"), "utf8").split("\n");
  // Schemathesis loads the document, and does not count that as a case.
  succeeded.push("GET /openapi.json");
  const operations = Object.entries(document.paths).flatMap(([path, methods]) =>
    Object.keys(methods).map((method) => `${method.toUpperCase()} ${path}`),
  );
  const neverSucceeded = operations.filter((operation) => !succeeded.includes(operation));
  assert.deepEqual(neverSucceeded, []);
});
