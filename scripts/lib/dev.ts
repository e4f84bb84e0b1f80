// The part of scripts/dev that starts things, and stops them again.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs, promisify } from "node:util";

import { startBackends } from "./backends.ts";
import { readMigrations } from "./migrations.ts";
import { claimablePort } from "./ports.ts";
import { fromRoot } from "./root.ts";

const interruption = new AbortController();
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) {
  process.on(signal, () => interruption.abort());
}

async function main(): Promise<void> {
  const { values } = parseArgs({
    options: {
      port: { type: "string", default: "8787" },
      state: { type: "string", default: fromRoot(".state") },
    },
  });
  if (!/^\d+$/.test(values.port) || Number(values.port) > 65535) {
    throw new Error(`--port takes a number up to 65535, not "${values.port}"`);
  }
  const port = await claimablePort(Number(values.port));
  const state = resolve(values.state);

  const starting = startBackends({
    redis: 3,
    postgres: true,
    mysql: true,
    state,
    onMissing: (error) => console.warn(`${error.message}\nIts strategies are unavailable.`),
  });
  try {
    // Loading wrangler takes seconds, which the servers can use to start.
    const [{ writeConfigs }] = await Promise.all([
      import("./dev-config.ts"),
      migrateD1(join(state, "worker")),
    ]);
    const { vars } = await starting;
    interruption.signal.throwIfAborted();
    await runWrangler(port, state, writeConfigs(join(state, "config"), vars), vars);
  } finally {
    await (await starting).stop();
  }
}

/** Wrangler takes seconds even to find nothing to do, so a note beside the data saves asking it. */
async function migrateD1(directory: string): Promise<void> {
  const note = join(directory, "migrations.txt");
  const names = readMigrations("sqlite")
    .map(({ name }) => name)
    .join("\n");
  if (existsSync(note) && readFileSync(note, "utf8") === names) return;
  await promisify(execFile)(fromRoot("scripts/migrate"), [
    "d1",
    "--local",
    "--persist-to",
    directory,
  ]);
  writeFileSync(note, names);
}

async function runWrangler(
  port: number,
  state: string,
  configs: string[],
  vars: Record<string, string>,
): Promise<void> {
  const options = [
    ...configs.flatMap((path) => ["--config", path]),
    ...["--ip", "127.0.0.1", "--port", `${port}`, "--inspector-port", "0"],
    ...["--persist-to", join(state, "worker"), "--log-level", "warn"],
  ];
  const wrangler = spawn("wrangler", ["dev", ...options], {
    stdio: ["ignore", "inherit", "inherit"],
    // A registry of its own keeps two runs from binding to each other's Workers.
    env: { ...process.env, WRANGLER_REGISTRY_PATH: join(state, "config", "registry") },
  });
  interruption.signal.addEventListener("abort", () => wrangler.kill());
  const exited = once(wrangler, "exit");
  const url = `http://127.0.0.1:${port}`;
  while (wrangler.exitCode === null && wrangler.signalCode === null) {
    if (await answers(`${url}/v1/strategies`)) {
      console.log(`ready ${url}`);
      for (const name of Object.keys(vars).filter((name) => /REST|_URL$/.test(name))) {
        console.log(`  ${name}=${vars[name]}`);
      }
      break;
    }
    await sleep(100);
  }
  await exited;
  throw new Error("wrangler stopped");
}

function answers(url: string): Promise<boolean> {
  return fetch(url, { signal: AbortSignal.timeout(2000) }).then(
    () => true,
    () => false,
  );
}

try {
  await main();
} catch (error) {
  if (!interruption.signal.aborted) {
    console.error(`scripts/dev: ${(error as Error).message}`);
    process.exitCode = 1;
  }
}
