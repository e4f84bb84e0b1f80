import { cp, symlink } from "node:fs/promises";
import { join } from "node:path";
import { after } from "node:test";

import { Project, redisVars } from "../package/support/project.js";
import { fromRoot, startRedis } from "../support/index.ts";

const here = (...parts) => fromRoot(join("tests/runtimes", ...parts));

export const [project, redis] = await Promise.all([Project.install(), startRedis()]);
after(() => Promise.all([project.remove(), redis.stop()]));

await cp(here("project"), project.directory, { recursive: true });
for (const name of ["jest-environment-jsdom", "next", "react", "react-dom", "vue"]) {
  await symlink(here("node_modules", name), project.path("node_modules", name));
}

/** Tells the tools of Redis, and keeps them from calling out or writing outside the project. */
export const env = {
  ...redisVars(redis),
  DENO_DIR: project.path("deno-cache"),
  DENO_NO_UPDATE_CHECK: "1",
  DO_NOT_TRACK: "1",
  NEXT_TELEMETRY_DISABLED: "1",
};

export function toolPath(name) {
  return here("node_modules/.bin", name);
}

/** Runs a tool in the project, and gives what it printed. */
export function run(name, args, cwd) {
  return project.run(toolPath(name), args, { cwd, env, timeout: 900_000 });
}
