// A released and a current client race for one name in each store. The released one may be refused,
// kept waiting or lose its lease, but the two never hold the name together.
import { randomInt, randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

import { times } from "../support/index.ts";
import { type Build, currentBuild, releasedBuild } from "./builds.ts";
import type { Client, Held } from "./client.ts";
import { DATABASES, Deployment, STORES, type StoreName } from "./deployment.ts";
import { load } from "./fixtures.ts";
import { upgrade, writeTables } from "./storage.ts";

const LEASE_MS = 2000;
const PATIENCE_MS = 30_000;
const SCRAMBLES = 40;

interface Racer {
  build: Build["name"];
  client: Client;
  /** Whether it is a failure if this one is refused, or loses a lease. */
  mustWork: boolean;
}

/** Two racers of each build. */
type Field = Record<Build["name"], [Racer, Racer]>;

class Tally {
  readonly grants = { released: 0, current: 0 };
  readonly overlaps: string[] = [];
  readonly failures: string[] = [];
}

/** Watches the holders of one name. */
class Race {
  readonly #name = randomUUID();
  readonly #holders = new Map<Held, Racer>();
  readonly #tally: Tally;
  #lastFence = 0;

  constructor(tally: Tally) {
    this.#tally = tally;
  }

  /** Takes the lock if it can, and runs `work` under it. False if it could not. */
  async hold(racer: Racer, work: () => Promise<unknown>, asked: Asked = {}): Promise<boolean> {
    const { name = this.#name, leaseMs = LEASE_MS } = asked;
    const waitMs = asked.waitMs ?? (racer.mustWork ? PATIENCE_MS : LEASE_MS);
    const fail = (what: string): void => void this.#tally.failures.push(`${racer.build} ${what}`);
    const lock = await racer.client.acquire([name], { leaseMs, waitMs }).catch((error: Error) => {
      if (racer.mustWork && asked.waitMs === undefined) fail(`got no lock: ${error.message}`);
    });
    if (!lock) return false;
    this.#tally.grants[racer.build] += 1;

    const others = [...this.#holders];
    this.#holders.set(lock, racer);
    // A lease that has ended stays so. If this one holds after the other said so, both did.
    for (const [other, { build }] of others) {
      if (!(await other.held) || !(await lock.held)) continue;
      this.#tally.overlaps.push(`${racer.build} was let in beside ${build}`);
    }
    const [fence, lastFence] = [lock.fences[name] ?? null, this.#lastFence];
    this.#lastFence = Math.max(lastFence, fence ?? 0);
    if (fence !== null && fence <= lastFence && (await lock.held)) fail("got an old fence");

    await work();
    this.#holders.delete(lock);
    await lock.release().catch((error: Error) => {
      if (racer.mustWork) fail(`did not hold to the end: ${error.message}`);
    });
    return true;
  }

  /** Asks again and again for `ms`, whatever the answers. */
  async besiege(racer: Racer, ms: number): Promise<void> {
    for (const endMs = Date.now() + ms; Date.now() < endMs; await sleep(100)) {
      await this.hold(racer, briefly, { waitMs: 500 });
    }
  }
}

interface Asked {
  name?: string;
  leaseMs?: number;
  waitMs?: number;
}

const briefly = (): Promise<void> => sleep(20);

/** `first` holds through several renewals, while `others` arrive in turn and wait. */
async function holdAgainst(tally: Tally, first: Racer, others: Racer[]): Promise<boolean> {
  const race = new Race(tally);
  const waits: Promise<unknown>[] = [];
  const hasHeld = await race.hold(first, async () => {
    for (const other of others) {
      waits.push(race.hold(other, briefly).then(() => race.besiege(other, 3 * LEASE_MS)));
      await sleep(200);
    }
    await sleep(4 * LEASE_MS);
  });
  await Promise.all(waits);
  return hasHeld;
}

/** Everyone arrives within a few milliseconds, at a name that nobody has used. */
async function scramble(tally: Tally, { released, current }: Field): Promise<void> {
  const race = new Race(tally);
  const arrive = (racer: Racer): Promise<unknown> =>
    sleep(randomInt(30)).then(() => race.hold(racer, briefly));
  await Promise.all([...released, ...current].map(arrive));
}

/** Two clients on different names do hold together, and that must be seen. */
async function noticesAnOverlap(first: Racer, second: Racer): Promise<boolean> {
  const tally = new Tally();
  const race = new Race(tally);
  await race.hold(first, () => race.hold(second, briefly, { name: randomUUID() }));
  return tally.overlaps.length === 1;
}

async function enter(store: StoreName, working: Build): Promise<Field> {
  const racers = (build: Build): Promise<Racer[]> =>
    times(2, async () => ({
      build: build.name,
      client: await deployment.client(build, store),
      mustWork: build === working,
    }));
  return { released: await racers(released), current: await racers(current) } as Field;
}

/** With `worker`, the store is that build's lock objects, which may refuse the other's clients. */
async function race(store: StoreName, worker?: Build): Promise<Tally> {
  const tally = new Tally();
  const field = await enter(store, worker ?? current);
  const [[old, olderStill], [recent]] = [field.released, field.current];
  const [first, second] = worker ? field[worker.name] : [old, recent];
  if (!(await noticesAnOverlap(first, second))) tally.failures.push("an overlap went unnoticed");
  const haveHeld = await Promise.all([
    holdAgainst(tally, old, [recent]),
    holdAgainst(tally, old, [olderStill, recent]),
    holdAgainst(tally, recent, [old]),
  ]);
  if (!worker && haveHeld.includes(false)) tally.failures.push("an unused name was refused");
  await times(4, async () => {
    for (let round = 0; round < SCRAMBLES / 4; round++) await scramble(tally, field);
  });
  return tally;
}

/** The Worker's code is replaced under a holder, as by a deployment or a rollback. */
async function replaceWorker(from: Build, to: Build): Promise<Tally> {
  const tally = new Tally();
  const field = await enter("service", from);
  const race = new Race(tally);
  const holder = { ...field[from.name][0], mustWork: false };
  const replace = async (): Promise<void> => {
    await deployment.deploy(to.code);
    await Promise.all(
      [field.released[1], field.current[1]].map((racer) => race.besiege(racer, 3000)),
    );
  };
  if (!(await race.hold(holder, replace, { leaseMs: 60_000 }))) tally.failures.push("nobody held");
  return tally;
}

async function report(title: string, running: Promise<Tally>): Promise<void> {
  const { grants, overlaps, failures } = await running;
  await deployment.closeClients();
  const faults = new Set([...overlaps, ...failures]);
  console.log(
    `${faults.size > 0 ? "FAIL" : "ok  "} ${title.padEnd(34)}` +
      `grants: ${grants.released} released, ${grants.current} current`,
  );
  for (const fault of faults) console.log(`     ${fault}`);
  if (faults.size > 0) process.exitCode = 1;
}

const [released, current] = [await releasedBuild(), await currentBuild()];
const wanted = process.argv.length > 2 ? process.argv.slice(2) : STORES;
const unknown = wanted.find((name) => !STORES.includes(name as StoreName));
if (unknown) throw new Error(`${unknown} is none of ${STORES.join(", ")}`);

const deployment = await Deployment.start(current.code);
try {
  for (const database of DATABASES) {
    await writeTables(deployment, database, load<{ schema: string[] }>(`shop-${database}`).schema);
    await upgrade(deployment, database);
  }
  for (const store of wanted as StoreName[]) {
    if (store !== "service") {
      await report(store, race(store));
      continue;
    }
    await report("service, on the current Worker", race(store, current));
    await report("service, across a rollback", replaceWorker(current, released));
    await report("service, on the released Worker", race(store, released));
    await report("service, across a deployment", replaceWorker(released, current));
  }
} finally {
  await deployment.stop();
}
