import { execFile } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";

import { fromRoot } from "./root.ts";

export interface Migration {
  name: string;
  sql: string;
}

export function readMigrations(dialect: "sqlite" | "postgres" | "mysql"): Migration[] {
  const directory = fromRoot("service/migrations", dialect);
  return readdirSync(directory)
    .filter((name) => name.endsWith(".sql"))
    .sort()
    .map((name) => ({ name, sql: readFileSync(join(directory, name), "utf8") }));
}

/** Runs `fencepost migrate`, which `build_programs` puts on PATH, and gives the names that it applied. */
export async function migrate(url: string): Promise<string[]> {
  const { stdout } = await promisify(execFile)("fencepost", ["migrate", url]);
  return stdout.match(/\w+\.sql/g) ?? [];
}
