import assert from "node:assert/strict";
import { test } from "node:test";

import { project } from "./support.js";

for (const wrapper of ["reactive", "ref", "readonly"]) {
  test(`clients and locks work inside Vue's ${wrapper}`, async () => {
    assert.equal(await project.run(process.execPath, ["vue.js", wrapper]), "done\n");
  });
}
