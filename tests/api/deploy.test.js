// Only the Worker is deployed with wrangler, so `scripts/test` does not run this for the server.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { test } from "node:test";
import { promisify } from "node:util";

import { fromRoot } from "../support/index.ts";

const isRelease = (process.env.FENCEPOST_PROFILE ?? "release") === "release";

test("wrangler deploy --dry-run passes", async (context) => {
  const { stdout } = await promisify(execFile)("wrangler", ["deploy", "--dry-run"], {
    cwd: fromRoot("."),
  });

  await context.test("no local setting would be deployed", () => {
    assert.match(stdout, /env\.STRATEGY \("batched"\)/);
    assert.doesNotMatch(stdout, /API_TOKEN|SANDBOXES/);
  });

  await context.test(
    "the bundle is under 1.5 MB gzipped, half of what the free plan takes",
    { skip: !isRelease && "not a release build" },
    () => {
      const kibibytes = Number(stdout.match(/gzip: ([\d.]+) KiB/)[1]);
      assert.ok(kibibytes * 1024 < 1_500_000, `${kibibytes} KiB`);
    },
  );
});
