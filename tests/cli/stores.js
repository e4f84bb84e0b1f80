// `fencepost run`, `locks` and `unlock` on each kind of store.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { describe, test } from "node:test";

import { Api, times } from "../support/index.ts";
import { BROOD, expectExit, machine, redis, server, STORES, SURVIVORS } from "./commands.js";

describe("on each store", { concurrency: 5 }, () => {
  for (const [kind, vars] of Object.entries(STORES)) {
    test(`${kind}: locks shows a hung holder, and unlock ends it and lets the next in`, async (t) => {
      const { run, fencepost, name, brood, waiting, read } = machine(t, vars);
      const hung = run(`echo $FENCEPOST_FENCE >fence; ${BROOD}`, "--lease", "1h");
      await brood();
      const next = run(`${SURVIVORS}; echo $FENCEPOST_FENCE >next`);
      await waiting(1);
      const [, row] = (await expectExit(0, fencepost(["locks", name]))).split("\n");
      const cells = [name, "exclusive", "\\d+s", "(59m\\d+s|1h)", 1, Number(read("fence"))];
      assert.match(row, new RegExp(`^${cells.join(" +")} +\\S+ pid ${hung.pid}: sh$`));

      const said = await expectExit(0, fencepost(["unlock", name]));
      assert.match(said, new RegExp(`pid ${hung.pid}: sh, held for \\d+s.\nUnlocked`));
      assert.equal(await expectExit(0, next), "");
      assert.ok(Number(read("next")) > Number(read("fence")));
      await expectExit(70, hung, /no longer held.*the command was stopped/);
      assert.match(await expectExit(0, fencepost(["unlock", name])), /^Nobody holds/);
    });
  }

  for (const [kind, vars] of Object.entries(STORES)) {
    test(`${kind}: three with --once run a job once`, async (t) => {
      const { run, fencepost, waiting, read } = machine(t, vars);
      const all = await times(3, () => run("echo ran >>out; cat", "--once", "24h"));
      await waiting(2);
      for (const job of all) job.stdin.end();
      for (const job of all) await expectExit(0, job, /^$/);
      assert.equal(read("out"), "ran\n");
      assert.doesNotMatch(await expectExit(0, fencepost(["locks"])), /done:/);
    });
  }
});

test("a lock that was taken over HTTP is seen under its owner, also with API_TOKEN", async (t) => {
  const { name, status, run } = machine(t, { FENCEPOST_STORE: server.url, API_TOKEN: "dev" });
  await server.api.post(`/v1/locks/${name}/acquire`, { owner: "web-3", lease_ms: 600_000 });
  assert.equal((await status()).holders[0].label, "web-3");
  await expectExit(75, run("true", "--no-wait"));
});

test("a key prefix parts locks, and unlock says that it cannot end a lock with no queue", async (t) => {
  const { name, fencepost, run, status } = machine(t);
  await run("echo ready; cat", "--key-prefix", "shop:", "--label", "till 4").printed("ready");
  assert.deepEqual((await status()).holders, []);
  assert.match(await expectExit(0, fencepost(["locks", "--key-prefix", "shop:"])), /till 4\n/);
  await new Api(redis.url, redis.token).post("/", ["SET", name, "theirs", "PX", "600000"]);
  await expectExit(
    1,
    fencepost(["unlock", name]),
    /spin, pubsub or Redlock, it cannot be unlocked/,
  );
});

test("a wrong store or argument runs nothing, and is named without a secret", async (t) => {
  const { name, fencepost, read } = machine(t, {});
  const wrong = (kind) => STORES[kind].FENCEPOST_STORE.replace(/\/\/(\w*)[^@]*@/, "//$1:hunter2@");
  const elsewhere = { UPSTASH_REDIS_REST_URL: server.url, UPSTASH_REDIS_REST_TOKEN: "hunter2" };
  for (const [code, cause, FENCEPOST_STORE, vars, flags = []] of [
    [2, /set FENCEPOST_STORE/, ""],
    [2, /must start with redis:/, "reddis://:hunter2@127.0.0.1"],
    [2, /%2F/, "redis://:hunter2/x@127.0.0.1"],
    [2, /no credentials/, server.url.replace("//", "//:hunter2@")],
    [2, /set LOCKS_TOKEN or API_TOKEN/, server.url, { UPSTASH_REDIS_REST_TOKEN: "hunter2" }],
    [2, /set UPSTASH_REDIS_REST_TOKEN/, redis.url, { API_TOKEN: "hunter2", ...elsewhere }],
    [2, /time unit needed/, redis.server.url, {}, ["--once", "24"]],
    [2, /unexpected argument '\[a URL]'/, "", {}, ["job", "redis://:hunter2@127.0.0.1"]],
    [2, /invalid value '\[a URL]'/, "", {}, ["--wait", "redis://:hunter2@127.0.0.1"]],
    [2, /a lease must be from/, redis.server.url, {}, ["--lease", "0"]],
    [2, /control characters/, redis.server.url, {}, ["--label", "\x1b[2J"]],
    [69, /refused the token/, server.url, { LOCKS_TOKEN: "hunter2" }],
    [69, /refused the token/, redis.url, { KV_REST_API_TOKEN: "hunter2" }],
    [69, /password authentication failed/, wrong("postgres")],
    [69, /Access denied/, wrong("mysql")],
  ]) {
    const args = ["run", ...flags, name, "--", "sh", "-c", "echo ran >out"];
    const refused = fencepost(args, { FENCEPOST_STORE, ...vars });
    await expectExit(code, refused, cause);
    assert.doesNotMatch((await refused.ended).stderr, /hunter2/);
  }
  assert.equal(read("out"), "");
});

test("the command is not given a store's password, and a stranger is sent no token", async (t) => {
  const script = 'echo "${FENCEPOST_STORE-unset}"';
  assert.equal(await expectExit(0, machine(t, STORES.postgres).run(script)), "unset\n");
  assert.equal(await expectExit(0, machine(t).run(script)), `${redis.server.url}\n`);

  const seen = [];
  const stranger = createServer((request, reply) => (seen.push(request.headers), reply.end("hi")));
  await once(stranger.listen(0, "127.0.0.1"), "listening");
  t.after(() => stranger.close());
  const FENCEPOST_STORE = `http://127.0.0.1:${stranger.address().port}`;
  const { run } = machine(t, { ...STORES.fencepost, FENCEPOST_STORE });
  await expectExit(69, run("true"), /not as Fencepost or a Redis REST API/);
  assert.deepEqual(
    seen.map(({ authorization }) => authorization),
    [undefined],
  );
});
