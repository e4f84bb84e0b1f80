// The command `fencepost`, as a user starts it, and databases for it.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { after } from "node:test";

import { connectToMysql, connectToPostgres } from "../../scripts/lib/connections.ts";
import { migrate } from "../../scripts/lib/migrations.ts";
import { Api, quickLogin, startBackends } from "../support/index.ts";

export const SERVERS = ["postgres", "mysql"];
export const TOKEN = "a-token";

const scratch = mkdtempSync(join(tmpdir(), "fencepost-cli."));
export const backends = await startBackends({ postgres: true, mysql: true });
export const admin = {
  postgres: await connectToPostgres(backends.postgres.url),
  mysql: await connectToMysql(backends.mysql.url),
};
await admin.postgres.query(quickLogin(backends.postgres.url));

after(async () => {
  await Promise.all([admin.postgres.end(), admin.mysql.end()]);
  await backends.stop();
  rmSync(scratch, { recursive: true });
});

export const emptyDirectory = () => mkdtempSync(join(scratch, "run."));

let databases = 0;

export async function emptyDatabase(kind) {
  if (kind === "sqlite") return join(emptyDirectory(), "shop.db");
  const name = `shop_${++databases}`;
  await admin[kind].query(`CREATE DATABASE ${name}`);
  return backends[kind].url.replace(/\w+$/, name);
}

export async function newDatabase(kind) {
  const url = await emptyDatabase(kind);
  await migrate(url);
  return url;
}

export async function connect(t, url) {
  const client = await (url.startsWith("mysql") ? connectToMysql : connectToPostgres)(url);
  t.after(() => client.end());
  return client;
}

async function start(vars, { flags = [], cwd = emptyDirectory() } = {}) {
  const env = { PATH: process.env.PATH, API_TOKEN: TOKEN, LISTEN: "127.0.0.1:0", ...vars };
  const child = spawn("fencepost", ["serve", ...flags], { env, cwd });
  const exited = once(child, "exit").then(([status, signal]) => status ?? signal);
  const [errors, lines] = [text(child.stderr), createInterface(child.stdout)];
  const [line] = await Promise.race([once(lines, "line"), exited.then(() => [])]);
  const signal = (name) => (child.kill(name), exited);
  return { url: line?.replace("listening on ", ""), exited, errors, signal };
}

/** A running server. `signal` gives its exit status. */
export async function serve(t, vars = {}, options = {}) {
  const server = await start(vars, options);
  t.after(() => server.signal("SIGKILL"));
  if (!server.url) assert.fail(await server.errors);
  return { ...server, api: new Api(server.url, TOKEN) };
}

/** What a server says that refuses to start. */
export async function refusal(vars, options) {
  const { url, signal, exited, errors } = await start(vars, options);
  assert.equal(await (url ? signal("SIGKILL") : exited), 1);
  return errors;
}

/** The samples of `/metrics`, by name and labels. */
export async function metrics(api) {
  const { body } = await api.get("/metrics");
  const samples = [...body.matchAll(/^(\w.*) (\S+)$/gm)];
  return Object.fromEntries(samples.map(([, name, value]) => [name, Number(value)]));
}
