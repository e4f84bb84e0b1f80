// Starting, stopping, and a Redis that comes and goes.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { test } from "node:test";

import { Locks } from "../../js/dist/node.js";
import { Api, Server, startRedis, TcpProxy, until } from "../support/index.ts";
import { subscribe } from "./events.js";

async function start(t) {
  const node = await startRedis();
  t.after(() => node.stop());
  return { node, api: new Api(node.url, node.token) };
}

async function anotherGateway(t, redisUrl, token = "dev") {
  const env = { REDIS_URL: redisUrl, GATEWAY_TOKEN: token };
  const gateway = await Server.start("gateway", { env });
  t.after(() => gateway.stop());
  return new Api(gateway.url, token.trim());
}

test("the first request after a restart of Redis succeeds", async (t) => {
  const { node, api } = await start(t);
  await api.get("/set/key/1");
  const events = await subscribe(node, "/subscribe/news");
  await events.next();

  await node.server.restart();
  assert.equal(await events.next(), undefined, "a subscriber learns that it must subscribe again");
  assert.deepEqual((await api.get("/get/key")).body, { result: null });

  const again = await subscribe(node, "/subscribe/news");
  await api.get("/publish/news/back");
  assert.deepEqual(
    [await again.next(), await again.next()],
    ["subscribe,news,1", "message,news,back"],
  );
  again.close();
});

test("without Redis it starts, answers 503, and recovers", async (t) => {
  const { node } = await start(t);
  const proxy = await TcpProxy.start(node.server.url);
  t.after(() => proxy.stop());
  proxy.isRefusing = true;
  const api = await anotherGateway(t, proxy.url);
  for (const path of ["/incr/count", "/subscribe/news"]) {
    const { status, body } = await api.post(path);
    assert.equal(status, 503);
    assert.match(body.error, /nothing was sent/);
  }
  proxy.isRefusing = false;
  assert.deepEqual((await api.post("/incr/count")).body, { result: 1 });
});

test("a command whose reply was lost is reported, and never sent again", async (t) => {
  const { node } = await start(t);
  const proxy = await TcpProxy.start(node.server.url);
  t.after(() => proxy.stop());
  const api = await anotherGateway(t, proxy.url);
  proxy.dropNextReply((request) => request.includes("INCR"));
  const { status, body } = await api.post("/incr/count");
  assert.equal(status, 502);
  assert.match(body.error, /may have run/);
  assert.deepEqual((await api.get("/get/count")).body, { result: "1" });
});

test("it logs in to Redis and selects the database that the URL names", async (t) => {
  const { node, api: databaseZero } = await start(t);
  const user = ["ACL", "SETUSER", "shop", "on", ">p@ss", "allkeys", "allcommands"];
  assert.equal(spawnSync("redis-cli", ["-u", node.server.url, ...user]).status, 0);
  const url = (password) => `${node.server.url.replace("//", `//shop:${password}@`)}/3`;

  const api = await anotherGateway(t, url("p%40ss"), "read from a file\n");
  assert.deepEqual((await api.post("/incr/count")).body, { result: 1 });
  assert.deepEqual((await databaseZero.get("/dbsize")).body, { result: 0 });

  const refused = await (await anotherGateway(t, url("guess"))).get("/ping");
  assert.equal(refused.status, 503);
  assert.match(refused.body.error, /invalid username-password/);
});

test("settings may keep the quotes of a .env file, on either side", async (t) => {
  const { node } = await start(t);
  const { url } = await anotherGateway(t, `'${node.server.url}'`, '"secret"');
  for (const token of ['"secret"', "secret"]) {
    assert.equal((await new Api(url, token).get("/ping")).status, 200);
    assert.equal(await Locks.redis({ url, token }).request("name", () => "held"), "held");
  }
  for (const token of ['""', '"secre"']) {
    assert.equal((await new Api(url, token).get("/ping")).status, 401);
  }
});

test("SIGTERM ends its streams, and then the process", async (t) => {
  const { node } = await start(t);
  const events = await subscribe(node, "/subscribe/news");
  await events.next();
  process.kill(node.gateway.pid, "SIGTERM");
  assert.equal(await events.next(), undefined);
  await until("it to exit", () => spawnSync("kill", ["-0", `${node.gateway.pid}`]).status === 1);
});

test("a bad setting stops it with the cause, and shows no password", async (t) => {
  const { node } = await start(t);
  const good = { GATEWAY_TOKEN: "dev", REDIS_URL: node.server.url, GATEWAY_LISTEN: "127.0.0.1:0" };
  const address = new URL(node.server.url).host;
  for (const [bad, cause] of [
    [{ GATEWAY_TOKEN: " \n" }, /GATEWAY_TOKEN is not set/],
    [{ GATEWAY_TOKEN: '""' }, /GATEWAY_TOKEN is not set/],
    [{ REDIS_URL: `http://me:hunter2@${address}` }, /must be redis:/],
    [{ REDIS_URL: `rediss://me:hunter2@${address}` }, /TLS/],
    [{ GATEWAY_LISTEN: address }, /cannot listen on/],
  ]) {
    const env = { PATH: process.env.PATH, ...good, ...bad };
    const { status, stderr } = spawnSync("fencepost-gateway", { env, encoding: "utf8" });
    assert.equal(status, 1);
    assert.match(stderr, cause);
    assert.doesNotMatch(stderr, /hunter2/);
  }
});
