import { execFile } from "node:child_process";
import { cp, mkdir, mkdtemp, rm, symlink, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";

import { fromRoot } from "../../support/index.ts";

const BORROWED_PACKAGES = [
  "hono",
  "ioredis",
  "redis",
  "@libsql/client",
  "@cloudflare/workers-types",
  "@types/node",
];

/** A user's project outside the checkout: ../project, with the tarball installed by npm. */
export class Project {
  static async install() {
    const project = new Project();
    project.directory = await mkdtemp(join(tmpdir(), "fencepost-project."));
    project.tarball = (await project.run(fromRoot("scripts/package"))).trim();
    await cp(fromRoot("tests/package/project"), project.directory, { recursive: true });
    // What someone keeps there to try the examples by hand stays behind.
    const filter = (path) => !basename(path).startsWith(".");
    await cp(fromRoot("examples"), project.path("examples"), { recursive: true, filter });
    await writeFile(project.path("package.json"), '{ "type": "module" }');
    await project.run("npm", ["install", "--offline", "--no-audit", "--no-fund", project.tarball]);
    for (const name of BORROWED_PACKAGES) {
      const link = project.path("node_modules", name);
      await mkdir(dirname(link), { recursive: true });
      await symlink(fromRoot(`node_modules/${name}`), link);
    }
    return project;
  }

  path(...parts) {
    return join(this.directory, ...parts);
  }

  /** The package, as a module of this project would import it. */
  importPackage() {
    return import(pathToFileURL(this.path("node/package.js")));
  }

  /** Runs a program to its end, and gives what it printed. */
  async run(program, args = [], { cwd = "", env, timeout } = {}) {
    const options = { cwd: this.path(cwd), env: { ...process.env, ...env }, timeout };
    try {
      return (await promisify(execFile)(program, args, options)).stdout;
    } catch (error) {
      error.message += error.stdout ?? "";
      throw error;
    }
  }

  /** Runs one of the checkout's development tools. */
  tool(name, args, options) {
    return this.run(fromRoot(`node_modules/.bin/${name}`), args, options);
  }

  remove() {
    return rm(this.directory, { recursive: true, force: true });
  }
}

/** What `Locks.fromEnv` reads. */
export function redisVars({ url, token }) {
  return { UPSTASH_REDIS_REST_URL: url, UPSTASH_REDIS_REST_TOKEN: token };
}
