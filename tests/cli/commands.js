// `fencepost run`, `locks` and `unlock` as processes, and the stores that they are given.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { after } from "node:test";

import { NativeServer, startRedis, until } from "../support/index.ts";
import { emptyDatabase, emptyDirectory } from "./rig.js";

export const [redis, server, postgres, mysql] = await Promise.all([
  startRedis(),
  NativeServer.start({ vars: { LOCKS_TOKEN: "locks-secret" } }),
  emptyDatabase("postgres"),
  emptyDatabase("mysql"),
]);
after(() => Promise.all([redis.stop(), server.stop()]));

/** The variables that lead to each. Both kinds of token are set, as they may be on one machine. */
const tokens = { LOCKS_TOKEN: "locks-secret", UPSTASH_REDIS_REST_TOKEN: redis.token };
export const STORES = {
  redis: { FENCEPOST_STORE: redis.server.url },
  rest: { FENCEPOST_STORE: redis.url, ...tokens },
  postgres: { FENCEPOST_STORE: postgres },
  mysql: { FENCEPOST_STORE: mysql },
  fencepost: { FENCEPOST_STORE: server.url, ...tokens },
};

let names = 0;

/** A directory, a lock's name and a store, for one test. Its processes have no terminal. */
export function machine(t, vars = STORES.redis) {
  const [cwd, name] = [emptyDirectory(), `job-${++names}.`];

  function start(program, args, moreVars) {
    const env = { PATH: process.env.PATH, ...vars, ...moreVars };
    const child = spawn(program, args, { env, cwd, detached: true });
    t.after(() => child.kill("SIGKILL"));
    const seen = { stdout: "", stderr: "" };
    for (const stream of ["stdout", "stderr"])
      child[stream].on("data", (it) => (seen[stream] += it));
    const ended = once(child, "close").then(([code, signal]) => ({
      code: code ?? signal,
      ...seen,
    }));
    const printed = (text) => until(`"${text}"`, () => seen.stdout.includes(text));
    return Object.assign(child, { ended, printed });
  }

  const fencepost = (args, moreVars) => start("fencepost", args, moreVars);
  const read = (file) => (existsSync(join(cwd, file)) ? readFileSync(join(cwd, file), "utf8") : "");

  async function status() {
    const { code, stdout, stderr } = await fencepost(["locks", "--json", name]).ended;
    assert.equal(code, 0, stderr);
    return JSON.parse(stdout)[0] ?? { holders: [], waiting: 0 };
  }

  return {
    name,
    start,
    fencepost,
    read,
    status,
    run: (script, ...flags) => fencepost(["run", ...flags, name, "--", "sh", "-c", script]),
    waiting: (count) => until(`${count} waiters`, async () => (await status()).waiting === count),
    /** The ids of the processes of `BROOD`, once all have started. */
    brood: () => until("the brood", () => (read("ids").match(/^(\d+\n){4}$/) ? ids() : false)),
  };

  function ids() {
    return read("ids").trim().split("\n").map(Number);
  }
}

/**
 * A command that is hard to end: it, a child, one in a group of its own and an orphaned daemon all
 * ignore SIGTERM, which the command notes. None lives for more than two minutes.
 */
export const BROOD = `
  member='trap "" TERM; echo $$ >>ids; exec sleep 120'
  trap 'echo TERM >signals' TERM
  sh -c "$member" & timeout 120 sh -c "$member" & (setsid sh -c "$member" &)
  echo $$ >>ids
  for i in $(seq 120); do sleep 1 & wait $!; done`;

/** A command that prints those of `BROOD` that are alive as it starts. */
export const SURVIVORS = `for id in $(cat ids); do kill -0 $id 2>/dev/null && echo $id; done; true`;

export const isAlive = (id) => existsSync(`/proc/${id}`);

export async function expectExit(code, child, stderr = /^/) {
  const ended = await child.ended;
  assert.equal(ended.code, code, ended.stderr + ended.stdout);
  assert.match(ended.stderr, stderr);
  return ended.stdout;
}
