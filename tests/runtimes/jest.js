import { test } from "node:test";

import { project, run } from "./support.js";

for (const environment of ["node", "jsdom"]) {
  for (const timers of ["before", "after"]) {
    test(`Jest in ${environment}, with timers faked ${timers} the import`, async () => {
      const config = {
        testEnvironment: environment,
        testRegex: "\\.cjs$",
        transform: {},
        cacheDirectory: project.path("jest-cache"),
        fakeTimers: { enableGlobally: timers === "before" },
        testTimeout: 20_000,
      };
      await run("jest", ["--runInBand", "--config", JSON.stringify(config)], "jest");
    });
  }
}
