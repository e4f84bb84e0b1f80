import { pathToFileURL } from "node:url";

import type * as Package from "../../js/dist/index.d.ts";
import { fromRoot } from "../../tests/support/index.ts";

/** The built package, as Node's export condition gives it. */
export const { Locks }: typeof Package = await import(
  pathToFileURL(fromRoot("js/dist/node.js")).href
);
