// A follower is killed again and again while two instances write, and must still have every event.
//
//   node tests/load/feed.ts [DATABASE]   on d1, postgres and mysql, or on one of them
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { randomInt, randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import { Caller, expectStatus } from "../../bench/api/caller.ts";
import { type DatabaseKind, openDatabase } from "../../bench/api/databases.ts";
import { type Keep, perform } from "../../bench/lib/benchmark.ts";
import { Api, fromRoot, NativeServer, startD1, times, usingD1, Worker } from "../support/index.ts";

const WRITES = 50_000;
const CLIENTS_AN_INSTANCE = 50;
const SKUS = Array.from({ length: 200 }, (_, number) => `sku-${number}`);

interface Event {
  id: string;
  type: string;
  data: { id: string; sku: string; version: number; held: number; on_hand: number };
}

type Host = Worker | NativeServer;

/** Two Workers on D1, or a Worker and a server. */
async function startHosts(keep: Keep, kind: DatabaseKind): Promise<[Host, Host]> {
  if (kind === "d1") {
    const options = usingD1(keep(await startD1()).directUrl);
    return [keep(await Worker.start(options)), keep(await Worker.start(options))];
  }
  const { url } = await openDatabase(keep, kind);
  const vars = { DATABASE: kind, [`${kind.toUpperCase()}_URL`]: url };
  return [keep(await Worker.start({ vars })), keep(await NativeServer.start({ database: url }))];
}

/** Sells, and makes holds that are confirmed, cancelled or left to expire. Gives the holds' ids. */
async function write(urls: string[]): Promise<string[]> {
  const holds: string[] = [];
  let sent = 0;
  const client = async (caller: Caller): Promise<void> => {
    const post = async (path: string, body: object = {}): Promise<string> => {
      sent += 1;
      for (const key = randomUUID(); ; await sleep(50)) {
        const reply = await caller.post(path, body, key);
        // A hold may expire before it is ended.
        if (reply.status !== 503) return expectStatus(reply, 200, 201, 409).text;
      }
    };
    while (sent < WRITES) {
      const [sku, other] = [0, 1].map(() => SKUS[randomInt(SKUS.length)]);
      await post(`/v1/stock/${sku}/decrease`, { quantity: 1 });
      const lines = [sku, other].map((sku) => ({ sku, quantity: 1 }));
      const { id } = JSON.parse(await post("/v1/holds", { lines, ttl_seconds: 2 }));
      holds.push(id);
      if (randomInt(5) > 0) await post(`/v1/holds/${id}/${randomInt(2) ? "confirm" : "cancel"}`);
    }
  };
  const crowd = (caller: Caller) => times(CLIENTS_AN_INSTANCE, () => client(caller));
  await Promise.all(urls.map((url) => Caller.with(url, crowd)));
  return holds;
}

/** Follows until `done` settles and it has caught up. Gives how often the follower was killed. */
async function follow(file: string, urls: string[], done: Promise<unknown>): Promise<number> {
  const isDone = done.catch(() => {}).then(() => true);
  for (let kills = 0; ; kills += 1) {
    const script = fromRoot("tests/load/follower.ts");
    const follower = spawn("node", [script, file, ...urls], { stdio: ["pipe", 1, 2] });
    const exit = once(follower, "exit");
    if (await Promise.race([isDone, sleep(randomInt(1000, 4000), false)])) {
      follower.stdin?.end();
      assert.deepEqual(await exit, [0, null]);
      return kills;
    }
    follower.kill("SIGKILL");
    assert.deepEqual(await exit, [null, "SIGKILL"]);
  }
}

async function check(events: Event[], holds: string[], api: Api): Promise<void> {
  const [copy, lives] = [new Map<string, Event["data"]>(), new Map<string, string>()];
  for (const [index, { id, type, data }] of events.entries()) {
    assert.equal(id, `${index + 1}`, "an event is missing, or came twice");
    if (type !== "stock.changed") {
      lives.set(data.id, `${lives.get(data.id) ?? ""}${type} `);
      continue;
    }
    // Only an expiry leaves the version as it was.
    const { version = 0, held = 0, on_hand = 0 } = copy.get(data.sku) ?? {};
    const isExpiry = data.version === version && data.held < held && data.on_hand === on_hand;
    assert.ok(isExpiry || data.version === version + 1, `event ${id} is out of order`);
    copy.set(data.sku, data);
  }
  assert.equal(lives.size, holds.length);
  for (const id of holds) {
    assert.match(`${lives.get(id)}`, /^hold\.created hold\.(confirmed|cancelled|expired) $/);
  }
  const stock = await api.listAll<Event["data"]>("/v1/stock");
  assert.deepEqual(copy, new Map(stock.map((one) => [one.sku, one])));
}

async function run(keep: Keep, kind: DatabaseKind): Promise<string> {
  const hosts = await startHosts(keep, kind);
  const [{ api }, urls] = [hosts[0], hosts.map(({ directUrl }) => directUrl)];
  const directory = mkdtempSync(join(tmpdir(), "fencepost-feed."));
  keep({ stop: () => rm(directory, { recursive: true }) });
  const file = join(directory, "pages");
  writeFileSync(file, "");
  await api.post("/v1/imports/stock", { items: SKUS.map((sku) => ({ sku, quantity: WRITES })) });

  // The last holds run out after the last write, so only the feed can tell of them.
  const writing = write(urls).then((holds) => sleep(2500, holds));
  const [holds, kills] = await Promise.all([writing, follow(file, urls, writing)]);
  const pages = readFileSync(file, "utf8").trimEnd().split("\n");
  const events = pages.flatMap((page): Event[] => JSON.parse(page).items);
  await check(events, holds, api);
  const expiries = events.filter(({ type }) => type === "hold.expired").length;
  return `${events.length} events, ${expiries} of them expired holds, through ${kills} kills`;
}

const wanted = process.argv[2] ?? "";
const kinds = (["d1", "postgres", "mysql"] as const).filter((kind) => kind.includes(wanted));
if (kinds.length === 0) throw new Error(`"${wanted}" is none of d1, postgres and mysql`);
for (const kind of kinds) console.log(`${kind}: ${await perform((keep) => run(keep, kind))}`);
