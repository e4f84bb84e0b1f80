import { readFileSync } from "node:fs";
import { parseEnv } from "node:util";

import { fromRoot } from "./root.ts";

/** What every local Worker gets. Plain `wrangler dev` reads the same file by itself. */
export const LOCAL_VARS = parseEnv(readFileSync(fromRoot(".env"), "utf8"));
