// A Redis that is demoted or goes mute, and a subscriber that falls behind.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { request } from "node:http";
import { connect, createServer } from "node:net";
import { pipeline } from "node:stream";
import { text } from "node:stream/consumers";
import { describe, test } from "node:test";

import { Api, Server, startRedis, TcpProxy, until } from "../support/index.ts";
import { subscribe } from "./events.js";

async function started(t, starting) {
  const part = await starting;
  t.after(() => part.stop());
  return part;
}

async function gatewayTo(t, url) {
  const env = { REDIS_URL: url, GATEWAY_TOKEN: "dev" };
  return new Api((await started(t, Server.start("gateway", { env }))).url, "dev");
}

const cli = (server, ...words) => execFileSync("redis-cli", ["-u", server.url, ...words]);

describe("recovery", { concurrency: true, timeout: 60_000 }, () => {
  const script = (lua) => ["/", ["EVAL", lua, 1, "count"]];
  const increment = script("return redis.call('INCR', KEYS[1])");
  for (const [kind, [path, body], status] of [
    ["command", ["/incr/count"], 503],
    ["script", increment, 503],
    ["script on Redis 6", script("return {err = 'ERR Error running script: -READONLY No.'}"), 503],
    ["pipeline", ["/pipeline", [["INCR", "count"]]], 200],
    ["script in a transaction", ["/multi-exec", [increment[1]]], 200],
  ]) {
    test(`once a ${kind} meets a demoted Redis, all go to the new primary`, async (t) => {
      const [old, promoted] = await Promise.all(
        [0, 1].map(() => started(t, Server.start("redis"))),
      );
      // Like a name in DNS, it leads new connections to the primary and leaves the others alone.
      let primary = old;
      const address = createServer((client) =>
        pipeline(client, connect(primary.port, "127.0.0.1"), client, () => {}),
      );
      await once(address.listen(0, "127.0.0.1"), "listening");
      t.after(() => void address.close());
      const api = await gatewayTo(t, `redis://127.0.0.1:${address.address().port}`);
      await api.get("/ping");
      const events = await subscribe(api, "/subscribe/news");
      await events.next();

      cli(old, "REPLICAOF", "127.0.0.1", `${promoted.port}`);
      primary = promoted;
      const refused = await api.post(path, body);
      assert.match(JSON.stringify(refused.body), /READONLY/);
      assert.deepEqual((await api.post("/incr/count")).body, { result: 1 });
      assert.equal(refused.status, status);
      assert.equal(await events.next(), undefined, "a subscriber learns that it must come again");
    });
  }

  async function behindProxy(t) {
    const redis = await started(t, Server.start("redis"));
    const proxy = await started(t, TcpProxy.start(redis.url));
    return { proxy, api: await gatewayTo(t, proxy.url) };
  }

  test("a mute connection is replaced, though every client hangs up on it", async (t) => {
    const { proxy, api } = await behindProxy(t);
    await api.get("/ping");
    proxy.hold("requests", () => true);
    const ping = () => fetch(`${api.url}/ping?_token=dev`, { signal: AbortSignal.timeout(500) });
    await assert.rejects(ping(), { name: "TimeoutError" });
    await until("an answer", async () => (await ping().catch(() => {}))?.ok, 30_000);
  });

  test("a reply that is only late still arrives, and then its connection closes", async (t) => {
    const { proxy, api } = await behindProxy(t);
    const hold = proxy.hold("replies", (bytes) => bytes.includes("INCR"));
    const late = api.post("/incr/count");
    await hold.reached;
    await until("a new connection", () => {
      api.get("/ping").catch(() => {});
      return proxy.connectionsAccepted === 2;
    });
    hold.release();
    assert.deepEqual((await late).body, { result: 1 });
    await until("the old one to close", () => proxy.connectionsOpen === 1);
  });

  test("a subscription whose connection goes mute ends", async (t) => {
    const { proxy, api } = await behindProxy(t);
    const events = await subscribe(api, "/subscribe/news");
    await events.next();
    proxy.hold("requests", () => true);
    assert.equal(await events.next(), undefined);
  });

  test("a subscriber 16 MB behind is cut off, and one that keeps up is not", async (t) => {
    const node = await started(t, startRedis());
    const api = new Api(node.url, node.token);
    const [slow] = await once(request(`${node.url}/subscribe/news?_token=dev`).end(), "response");
    const quick = await subscribe(node, "/subscribe/news");
    t.after(() => quick.close());
    await quick.next();

    const megabyte = "x".repeat(2 ** 20);
    let sent = 0;
    while ((await api.post("/publish/news", `${sent}${megabyte}`)).body.result === 2) {
      assert.ok((await quick.next()).startsWith(`message,news,${sent++}x`));
      // The sockets' buffers take some too.
      assert.ok(sent < 64, "the slow one is still subscribed");
    }
    assert.ok((await quick.next()).startsWith(`message,news,${sent}x`));
    const received = [...(await text(slow)).matchAll(/news,(\d+)x/g)].map(([, at]) => Number(at));
    assert.ok(received.length >= 15, `it was cut off after ${received.length} MB`);
    assert.deepEqual(received, [...received.keys()], "its stream has no gap");
  });
});
