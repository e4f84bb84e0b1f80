// The wire format, and what the gateway refuses.
import assert from "node:assert/strict";
import { after, test } from "node:test";

import { Api, startRedis } from "../support/index.ts";
import { subscribe } from "./events.js";

const SHOP = "https://shop.example";
const node = await startRedis({ origins: `https://other.example, ${SHOP}/` });
after(() => node.stop());

const api = new Api(node.url, node.token);
const run = async (...command) => (await api.post("/", command)).body.result;

function assertRefused(reply, status, cause) {
  assert.equal(reply.status, status, JSON.stringify(reply.body));
  assert.match(reply.body.error, cause);
}

test("the token is needed on every route, in the header or the query", async () => {
  const set = ["SET", "guarded", 1];
  for (const token of [undefined, "wrong", `${node.token}x`, node.token.slice(0, -1)]) {
    const stranger = new Api(node.url, token);
    for (const [path, body] of [
      ["/", set],
      ["/pipeline", [set]],
      ["/multi-exec", [set]],
      ["/set/guarded/1?_token="],
      ["/subscribe/news"],
    ]) {
      assertRefused(await stranger.post(path, body), 401, /WRONGPASS/);
    }
  }
  const byQuery = await new Api(node.url).get(`/exists/guarded?_token=${node.token}`);
  assert.deepEqual(byQuery.body, { result: 0 });
});

test("a command in the path takes the body, then the query, as more arguments", async () => {
  assert.deepEqual((await api.post("/set/a%2Fb%20é?EX=600&NX", "a body")).body, { result: "OK" });
  assert.equal(await run("GET", "a/b é"), "a body");
  assert.ok((await api.get("/ttl/a%2Fb%20é")).body.result > 0);
  assert.deepEqual((await api.post("//pipeline", [["ping"]])).body, [{ result: "PONG" }]);
});

test("numbers are not rounded on the way in or out", async () => {
  await api.post("/", '["SET", "large", 9007199254740993]');
  assert.equal(await run("GET", "large"), "9007199254740993");
  const raw = await fetch(`${node.url}/incrby/large/2?_token=${node.token}`);
  assert.equal(await raw.text(), '{"result":9007199254740995}');
});

test("bytes come back as base64 or RESP2 on request", async () => {
  const [base64, resp2] = [
    { "upstash-encoding": "base64" },
    { "upstash-response-format": "resp2" },
  ];
  const stored = await api.post("/set/bytes", Uint8Array.of(0xff, 0x41), base64);
  assert.deepEqual(stored.body, { result: "OK" });
  assert.deepEqual((await api.get("/get/bytes", base64)).body, { result: "/0E=" });
  assert.equal(await run("GET", "bytes"), "\ufffdA");

  const commands = [
    ["ECHO", "hi"],
    ["MGET", "absent"],
    ["STRLEN", "bytes"],
  ];
  const piped = await api.post("/pipeline", commands, resp2);
  assert.equal(piped.body, "$2\r\nhi\r\n*1\r\n$-1\r\n:2\r\n");
  assert.deepEqual((await api.post("/multi-exec", commands, resp2)).body[0], { result: "hi" });
  assertRefused(await api.get("/ping", { ...base64, ...resp2 }), 400, /cannot be combined/);
  assert.ok(piped.headers.get("upstash-sync-token"));
});

test("a malformed request is refused with its cause", async () => {
  for (const [path, body, cause] of [
    ["/", "", /not a command/],
    ["/", '["GET", "a"', /not a command.*line 1/],
    ["/", { GET: "a" }, /not a command/],
    ["/", [], /empty/],
    ["/", ["SET", "a", null], /unsupported arg type/],
    ["/", [["GET", "a"]], /unsupported arg type/],
    ["/", ["GET"], /wrong number of arguments/],
    ["/pipeline", ["GET", "a"], /not a list of commands/],
    ["/multi-exec", [], /empty/],
    ["/subscribe", undefined, /name a channel/],
  ]) {
    assertRefused(await api.post(path, body), 400, cause);
  }
  assertRefused(await api.request("DELETE", "/ping"), 405, /method/);
});

test("commands that block, or change the shared connection or the server, are refused", async () => {
  for (const command of [
    "BLPOP list 1",
    "brpop list 1",
    "BRPOPLPUSH a b 1",
    "BZPOPMIN ranks 1",
    "XREAD COUNT 1 block 1 STREAMS s $",
    "XREADGROUP GROUP g c BLOCK 1 STREAMS s >",
    "WATCH a",
    "MULTI",
    "DISCARD",
    "SELECT 1",
    "HELLO 3",
    "CLIENT ID",
    "CLUSTER INFO",
    "CONFIG GET port",
    "SCRIPT DEBUG NO",
  ]) {
    assertRefused(await api.post("/", command.split(" ")), 400, /not available over REST/);
  }
  await run("XADD", "block", "1-1", "a", "b");
  const entries = [["1-1", ["a", "b"]]];
  assert.deepEqual(await run("XREAD", "STREAMS", "block", 0), [["block", entries]]);
});

test("a refused command fails alone in a pipeline, and discards a transaction", async () => {
  const around = (command) => [["INCR", "around"], command, ["INCR", "around"]];
  for (const [command, cause] of [
    [["WATCH", "a"], /not available/],
    [["GET"], /wrong number of arguments/],
  ]) {
    await run("DEL", "around");
    assertRefused(await api.post("/multi-exec", around(command)), 400, cause);
    const { status, body } = await api.post("/pipeline", around(command));
    assert.deepEqual([status, body[0], body[2]], [200, { result: 1 }, { result: 2 }]);
    assert.match(body[1].error, cause);
  }
  const { body } = await api.post("/multi-exec", around(["HGET", "around", "field"]));
  assert.match(body[1].error, /WRONGTYPE/);
  assert.deepEqual(body[2], { result: 4 }, "an error at run time rolls nothing back");
});

test("a key may have 32 KB, and a request 10 MB", async () => {
  const key = "k".repeat(32 * 1024);
  assert.equal(await run("MSET", key, `${key}v`), "OK");
  for (const command of [
    ["GET", `${key}k`],
    ["MSET", "a", 1, `${key}k`, 2],
    ["EVAL", "return 1", 1, `${key}k`],
  ]) {
    assertRefused(await api.post("/", command), 400, /^ERR max key size exceeded/);
  }

  const limit = 10 * 1024 * 1024;
  assert.equal((await api.post("/set/largest", new Uint8Array(limit))).status, 200);
  for (const size of [limit + 1, 2 * limit]) {
    const reply = await api.post("/set/largest", new Uint8Array(size));
    assertRefused(reply, 413, /^ERR max request size exceeded/);
  }
  assert.equal(await run("STRLEN", "largest"), limit);
});

test("a script with allow-key-locking may touch only its declared keys", async () => {
  const flagged = (body, flags = "") => `#!lua flags=allow-key-locking${flags}\n${body}`;
  const keyless = flagged('redis.call("TIME") return redis.call("publish", "nobody", "hi")');
  assert.equal(await run("EVAL", keyless, 0), 0);
  for (const [script, cause] of [
    [flagged('return redis.call("GET", "other")'), /Dynamic keys.*Key was: other/],
    [flagged('return redis.call("SET", KEYS[1], 1)', ",no-writes"), /not allowed from read-only/],
    [flagged('\nerror("on the third line")'), /user_script:3:/],
  ]) {
    assertRefused(await api.post("/", ["EVAL", script, 1, "declared"]), 400, cause);
  }
});

test("a message is one event, whatever it holds", async () => {
  const events = await subscribe(node, "/subscribe/one/t%2Fwo");
  assert.equal(await events.next(), "subscribe,one,1");
  assert.equal(await events.next(), "subscribe,t/wo,2");
  await run("PUBLISH", "t/wo", "a,b\r\ndata: c");
  await run("PUBLISH", "one", "");
  assert.equal(await events.next(), "message,t/wo,a,b\\r\\ndata: c");
  assert.equal(await events.next(), "message,one,");
  events.close();
});

test("only pages from the listed origins may read replies", async () => {
  const asking = { "access-control-request-headers": "authorization" };
  const preflight = (origin) =>
    new Api(node.url).request("OPTIONS", "/", undefined, { origin, ...asking });
  const allowed = await preflight(SHOP);
  assert.equal(allowed.status, 204);
  assert.equal(allowed.headers.get("access-control-allow-headers"), "authorization");

  const sharedWith = (reply) => reply.headers.get("access-control-allow-origin");
  assert.equal(sharedWith(await api.get("/ping", { origin: SHOP })), SHOP);
  assert.equal(sharedWith(await api.get("/ping", { origin: `${SHOP}.test` })), null);
  assert.equal(sharedWith(await preflight(`${SHOP}.test`)), null);
});
