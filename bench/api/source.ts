import { readFileSync } from "node:fs";

import { transformSync } from "esbuild";

import { fromRoot } from "../../tests/support/index.ts";

/** A module of bench/workers, as JavaScript. */
export function workerSource(name: string): string {
  const source = readFileSync(fromRoot("bench/workers", `${name}.ts`), "utf8");
  return transformSync(source, { loader: "ts" }).code;
}
