// Upstash's own client, unchanged, against the gateway.
import assert from "node:assert/strict";
import { after, test } from "node:test";

import { Redis } from "@upstash/redis";

import { startRedis, times, until } from "../support/index.ts";

const node = await startRedis();
after(() => node.stop());

const connect = (options) =>
  new Redis({ url: node.url, token: node.token, retry: false, enableTelemetry: false, ...options });
const redis = connect();

for (const [name, options] of Object.entries({
  "by default": {},
  "one request at a time": { enableAutoPipelining: false },
  "without base64": { responseEncoding: false },
})) {
  test(`commands give every kind of reply, ${name}`, async () => {
    const redis = connect(options);
    await redis.flushdb();
    const value = { text: 'é 🔒 "quoted"\r\n', list: [1, null] };
    assert.equal(await redis.set("key", value, { nx: true, px: 600_000 }), "OK");
    assert.equal(await redis.set("key", "other", { nx: true }), null);
    assert.deepEqual(await redis.get("key"), value);
    assert.equal(await redis.incrby("count", 41), 41);
    await redis.mset({ ok: "OK", empty: "" });
    assert.deepEqual(await redis.mget("ok", "absent", "empty"), ["OK", null, ""]);
    assert.equal(await redis.get("ok"), "OK");
    await redis.hset("hash", { a: 1, b: "two" });
    assert.deepEqual(await redis.hgetall("hash"), { a: 1, b: "two" });
    await redis.zadd("ranks", { score: 1.5, member: "x" });
    assert.deepEqual(await redis.zrange("ranks", 0, -1, { withScores: true }), ["x", 1.5]);
    assert.deepEqual(await redis.scan(0, { match: "ha*", count: 100 }), ["0", ["hash"]]);
    assert.equal(await redis.type("hash"), "hash");
    await assert.rejects(redis.incr("hash"), /WRONGTYPE/);
  });
}

test("a pipeline answers in order, and goes on past a failed command", async () => {
  const pipeline = redis.pipeline().set("piped", "text").incr("piped").append("piped", "!");
  const [set, incr, append] = await pipeline.exec({ keepErrors: true });
  assert.deepEqual([set.result, append.result], ["OK", 5]);
  assert.match(incr.error, /not an integer/);
});

test("no other request's command falls inside a transaction", async () => {
  const other = connect({ enableAutoPipelining: false });
  const pairs = await times(100, async () => {
    const transaction = redis.multi().incr("shared").incr("shared");
    return (await Promise.all([transaction.exec(), other.incr("shared")]))[0];
  });
  for (const [first, second] of pairs) assert.equal(second, first + 1);
  assert.equal(await redis.get("shared"), 300);
});

for (const shebang of ["", "#!lua flags=allow-key-locking\n"]) {
  test(`a script runs by text and by hash, and after a flush (${shebang.trim() || "plain"})`, async () => {
    const source = `${shebang}return {redis.call("INCRBY", KEYS[1], ARGV[1]), "done"}`;
    await redis.del("scripted");
    assert.deepEqual(await redis.eval(source, ["scripted"], [1]), [1, "done"]);

    const sha = await redis.scriptLoad(source);
    assert.deepEqual(await redis.scriptExists(sha), [1]);
    assert.deepEqual(await redis.evalsha(sha, ["scripted"], [1]), [2, "done"]);

    await redis.scriptFlush();
    await assert.rejects(redis.evalsha(sha, ["scripted"], [1]), /NOSCRIPT/);
    assert.deepEqual(await redis.createScript(source).exec(["scripted"], [1]), [3, "done"]);
    assert.deepEqual(await redis.evalsha(sha, ["scripted"], [1]), [4, "done"]);
  });
}

test("subscribers hear what is published, until they leave", async () => {
  const [byName, byPattern] = [redis.subscribe("news:é"), redis.psubscribe("news:*")];
  const heard = [];
  byName.on("message", ({ channel, message }) => heard.push([channel, message]));
  byPattern.on("pmessage", ({ channel, message }) => heard.push([channel, message]));
  await until("both subscriptions", async () => {
    const [, subscribers] = await redis.exec(["PUBSUB", "NUMSUB", "news:é"]);
    return subscribers === 1 && (await redis.exec(["PUBSUB", "NUMPAT"])) === 1;
  });

  const message = { commas: "a,b,c", lines: "one\ntwo" };
  assert.equal(await redis.publish("news:é", message), 2);
  await until("both messages", () => heard.length === 2);
  assert.deepEqual(heard, Array(2).fill(["news:é", message]));

  await Promise.all([byName.unsubscribe(), byPattern.unsubscribe()]);
  await until("Redis to let them go", async () => (await redis.publish("news:é", "x")) === 0);
});

test("a wrong token is an error, never a null", async () => {
  await assert.rejects(connect({ token: "wrong" }).set("key", 1, { nx: true }), /WRONGPASS/);
});
