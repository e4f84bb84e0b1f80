// scripts/dev as a newcomer runs it, twice on the same state.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after, test } from "node:test";

import { claimablePort } from "../../scripts/lib/ports.ts";
import { Api, fromRoot, until } from "../support/index.ts";

const DATABASES = ["d1", "postgres", "mysql"];

const state = mkdtempSync(join(tmpdir(), "fencepost-dev."));
// Under root, PostgreSQL runs as another user.
chmodSync(state, 0o755);
const port = await claimablePort(0);
const api = new Api(`http://127.0.0.1:${port}`, "dev");
const sandboxes = [];
let dev;

after(async () => {
  if (dev?.exitCode === null && dev.signalCode === null) await interrupt();
  rmSync(state, { recursive: true, force: true });
});

async function start() {
  // A process group of its own, as a shell would give it.
  dev = spawn(fromRoot("scripts/dev"), ["--port", `${port}`, "--state", state], {
    detached: true,
    // The build that the other tests are using must stay.
    env: { FENCEPOST_PROFILE: "release", ...process.env },
    stdio: ["ignore", "pipe", "inherit"],
  });
  for await (const line of createInterface(dev.stdout)) {
    if (line.startsWith("ready ")) return (dev.stdout.resume(), line);
  }
  throw new Error("scripts/dev ended before it was ready");
}

/** Presses Ctrl-C, and gives the exit status. */
async function interrupt() {
  const exited = once(dev, "exit");
  process.kill(-dev.pid, "SIGINT");
  return (await exited)[0];
}

function liveProcesses() {
  const lines = execFileSync("ps", ["-A", "-o", "pid=,ppid=,stat=,comm="], { encoding: "utf8" })
    .trim()
    .split("\n");
  const processes = lines.map((line) => line.trim().split(/\s+/));
  return processes
    .filter(([, , status]) => !status.startsWith("Z"))
    .map(([pid, parent, , name]) => ({ pid: Number(pid), parent: Number(parent), name }));
}

function descendants(pid, processes = liveProcesses()) {
  const children = processes.filter(({ parent }) => parent === pid);
  return children.flatMap((child) => [child, ...descendants(child.pid, processes)]);
}

test("it prints ready, and serves the lab and every strategy on two instances", async () => {
  assert.equal(await start(), `ready ${api.url}`);
  assert.equal((await api.get("/health")).body.status, "ok");
  assert.match((await api.get("/")).body, /<!doctype html>/i);
  const { items } = (await api.get("/v1/strategies")).body;
  assert.deepEqual(
    items.filter(({ reason }) => reason !== null),
    [],
  );

  assert.equal((await api.put("/v1/stock/tea", { quantity: 7 })).status, 200);
  for (const database of DATABASES) {
    const sandbox = await api.sandbox({ strategy: "batched", database, instances: 2 });
    const first = await sandbox.put("/v1/stock/tea", { quantity: 8 });
    const second = await sandbox.post("/v1/stock/tea/decrease", { quantity: 1 });
    assert.deepEqual([first.body.trace.instance, second.body.trace.instance], ["a", "b"]);
    sandboxes.push(sandbox);
  }
});

test("Ctrl-C stops all that it started", async () => {
  const started = descendants(dev.pid);
  for (const program of ["workerd", "redis-server", "postgres", "mysqld"]) {
    assert.ok(
      started.some(({ name }) => name.includes(program)),
      program,
    );
  }
  assert.equal(await interrupt(), 0);
  await until("its processes to end", () =>
    liveProcesses().every(({ pid }) => started.every((old) => old.pid !== pid)),
  );
});

test("a second start has the data of the first, on all three databases", async () => {
  await start();
  for (const client of [api, ...sandboxes]) {
    assert.equal((await client.get("/v1/stock/tea")).body.on_hand, 7);
  }
});
