// What lanes and counts do when more than one deployment, or more than one deploy, can reach them.
import assert from "node:assert/strict";
import { after, describe, test } from "node:test";

import { Api, startBackends, times, until, Worker } from "../support/index.ts";
import { buy, ok, setStock } from "./scenarios.js";

const backends = await startBackends({ redis: 1, postgres: true });
after(() => backends.stop());

async function start(t, { vars, ...options }) {
  const worker = await Worker.start({ ...options, vars: { ...backends.vars, ...vars } });
  t.after(() => worker.stop());
  return worker;
}

const onHand = async (api, sku) => (await api.get(`/v1/stock/${sku}`)).body.on_hand;
const withVars = (isolate, vars) => ({ ...isolate, bindings: { ...isolate.bindings, ...vars } });

// After a deploy, Durable Objects can go on with the old settings. Here the first isolate has the
// old ones and the objects, and the second has the new ones.
describe("a write lands where its Worker reads", () => {
  const deploy = async (t, change, vars) => {
    const adjust = (isolate) => {
      const same = { ...isolate, versionMetadata: undefined };
      return isolate.name === "peer" ? change(same, isolate) : same;
    };
    const worker = await start(t, { peer: true, adjust, vars });
    return [worker, worker.api, new Api(worker.peerUrl, worker.api.token)];
  };

  test("after DATABASE has changed under a busy lane", async (t) => {
    const change = (isolate) => withVars(isolate, { DATABASE: "postgres" });
    const [, old, current] = await deploy(t, change);
    await setStock(old, "tea", 1_000_000);
    let isOver = false;
    const buyer = async () => {
      while (!isOver) await ok(buy(old, "tea"));
    };
    const sale = Promise.all([buyer(), buyer(), buyer(), buyer()]);
    try {
      for (let quantity = 1; quantity <= 5; quantity += 1) {
        await setStock(current, "tea", 1000 * quantity);
        assert.equal(await onHand(current, "tea"), 1000 * quantity);
      }
    } finally {
      isOver = true;
      await sale;
    }
  });

  test("after its URL has changed", async (t) => {
    const gone = backends.postgres.url.replace(/\w+$/, "gone");
    const change = (isolate) => withVars(isolate, { POSTGRES_URL: gone });
    const [, old, current] = await deploy(t, change, { DATABASE: "postgres" });
    const { body } = await current.put("/v1/stock/cups", { quantity: 1 });
    assert.deepEqual([body.code, await onHand(old, "cups")], ["unavailable", undefined]);
  });

  test("after the D1 binding has changed", async (t) => {
    const change = (_, isolate) => ({ ...isolate, d1Databases: { DB: "another" } });
    const [worker, old, current] = await deploy(t, change);
    const another = await worker.miniflare.getD1Database("DB", "peer");
    const schema = await worker.d1("SELECT sql FROM sqlite_schema WHERE name NOT GLOB '_cf*'");
    await another.batch(schema.filter(({ sql }) => sql).map(({ sql }) => another.prepare(sql)));
    await setStock(current, "tea", 2);
    await setStock(current, "cups", 2);
    const lines = ["cups", "tea"].map((sku) => ({ sku, quantity: 1 }));
    await ok(
      current.post(`/v1/holds/${(await ok(current.post("/v1/holds", { lines }))).id}/confirm`),
    );
    assert.deepEqual([await onHand(current, "tea"), await onHand(old, "tea")], [1, undefined]);
  });
});

test("two deployments on one Redis keep their counts apart", async (t) => {
  const options = { vars: { STRATEGY: "redis-lua" } };
  const [{ api: empty }, { api: full }] = await Promise.all([start(t, options), start(t, options)]);
  const redis = new Api(backends.redis[0].url, backends.redis[0].token);
  const command = async (...words) => (await ok(redis.post("/", words))).result;
  await setStock(empty, "tea", 0);
  await setStock(full, "tea", 1);
  await until("a count that outlasts the test", async () => {
    assert.equal((await buy(empty, "tea")).status, 409);
    const [count] = await command("KEYS", "*countdown*");
    return count && (await command("PERSIST", count)) === 1;
  });
  await ok(buy(full, "tea"));
});

describe("the way to a lane", () => {
  // Logs each call, and fails those for a SKU that names one of Cloudflare's errors.
  const prelude = `
    import { env } from "cloudflare:workers";
    const MESSAGES = {
      queued: "Durable Object is overloaded. Too many requests queued.",
      reset: "Durable Object's isolate exceeded its memory limit and was reset.",
    };
    const namespace = Object.getPrototypeOf(env.BATCHES);
    const { getByName } = namespace;
    namespace.getByName = function (lane, options) {
      const fetch = (url, init) => {
        const [, sku] = init.body.match(/"Set":\\["(\\w+)/);
        console.log(JSON.stringify({ sku, lane, ...options }));
        if (!MESSAGES[sku]) return getByName.call(this, lane, options).fetch(url, init);
        return Promise.reject(Object.assign(new Error(MESSAGES[sku]), { overloaded: true }));
      };
      return { fetch };
    };`;

  test("it follows LOCATION_HINT and LANES, and is not tried again when overloaded", async (t) => {
    const worker = await start(t, { prelude, vars: { LOCATION_HINT: " WEUR ", LANES: "2" } });
    const calls = (sku) =>
      worker.logs.filter((line) => line.includes(`"sku":"${sku}`)).map((line) => JSON.parse(line));
    const put = async (sku) => (await worker.api.put(`/v1/stock/${sku}`, { quantity: 1 })).body;

    assert.equal((await put("queued")).code, "busy");
    assert.equal((await put("reset")).code, "outcome_unknown", "it may have committed first");
    for (let number = 0; number < 10; number += 1) await put(`tea${number}`);
    await until("the log", () => calls("tea").length === 10);
    const { lane, locationHint } = calls("tea")[0];
    assert.equal(new Set(calls("tea").map((call) => call.lane)).size, 2);
    assert.deepEqual([calls("queued").length, calls("reset").length], [1, 1]);
    assert.equal(locationHint, "weur");
    assert.match(lane, /weur/, "an object never moves, so a new hint needs a new one");

    await worker.restart({ LOCATION_HINT: "paris" });
    assert.match((await put("tea")).detail, /LOCATION_HINT must be one of wnam, .*"paris"/);
    await worker.restart({ LOCATION_HINT: "weur", LANES: "0" });
    assert.match((await put("tea")).detail, /LANES must be .*1 to 64/);
  });
});

test("writes that come together share a call to their lane, and each gets its own reply", async (t) => {
  const prelude = `
    const { text } = Request.prototype;
    Request.prototype.text = async function () {
      const body = await text.call(this);
      console.log("a call of " + JSON.parse(body).requests.length);
      return body;
    };`;
  const worker = await start(t, { prelude });
  const api = new Api(worker.directUrl, worker.api.token);
  await until("a shared call", async () => {
    const stocks = await times(50, (quantity) => setStock(api, `tea${quantity}`, quantity));
    stocks.forEach(({ sku, on_hand }, at) => assert.deepEqual([sku, on_hand], [`tea${at}`, at]));
    return worker.logs.some((line) => /^a call of (?!1$)/.test(line));
  });
});

test("a Worker that meets a Durable Object of release 0.1 commits by itself", async (t) => {
  // That object reads the whole envelope as a request. Here, today's is made to do the same.
  const prelude = `
    const { text } = Request.prototype;
    Request.prototype.text = async function () {
      const envelope = JSON.parse(await text.call(this));
      console.log("a lane was asked");
      return JSON.stringify({ ...envelope, requests: [envelope] });
    };`;
  const worker = await start(t, { prelude });
  await setStock(worker.api, "tea", 2);
  await ok(buy(worker.api, "tea"));
  assert.equal(await onHand(worker.api, "tea"), 1);
  await until("the log", () => worker.logs.includes("a lane was asked"));
});
