// Each database is migrated under the load of a released Worker, and a current one joins it. Every write
// is sent several times under one idempotency key, to either of them, and the history is judged as a
// fault run's is.
import { randomInt, randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";

import { oneIn, oneOf } from "../faults/chance.ts";
import { check } from "../faults/checks.ts";
import { type Reply, send } from "../faults/send.ts";
import { account } from "../faults/workloads/account.ts";
import { seats } from "../faults/workloads/seats.ts";
import { stock } from "../faults/workloads/stock.ts";
import type { Answer, Call, Operation, Workload } from "../faults/workloads/workload.ts";
import { Api, servingD1, times, until, usingD1, Worker } from "../support/index.ts";
import { type Build, currentBuild, releasedBuild } from "./builds.ts";
import { DATABASES, type DatabaseName, Deployment } from "./deployment.ts";
import { load } from "./fixtures.ts";
import { upgrade, writeTables } from "./storage.ts";

/** For each workload. */
const CLIENTS = 3;
const LOAD_MS = 20_000;
const BUILDS = ["released", "current"] as const;

type Urls = Record<Build["name"], string>;

/** One sandbox, as both Workers serve it. */
class Run {
  readonly faults: string[] = [];
  readonly wrote = { released: 0, current: 0 };
  readonly #urls: Urls;
  readonly #token: string;
  readonly #keepsKeys: boolean;

  constructor(urls: Urls, token: string, keepsKeys: boolean) {
    this.#urls = urls;
    this.#token = token;
    this.#keepsKeys = keepsKeys;
  }

  async drive(workload: Workload, loadMs: number): Promise<void> {
    const history: Operation[] = [];
    const make = async (call: Call): Promise<void> => void history.push(await this.#make(call));
    for (const call of workload.setup.filter(isReleased)) history.push(await this.#make(call, 1));
    const endMs = Date.now() + loadMs;
    await times(CLIENTS, async () => {
      while (Date.now() < endMs) {
        const call = oneIn(5) ? oneOf(workload.reads) : lasting(workload.nextWrite(history));
        if (phase === "migrated" || isReleased(call)) await make(call);
      }
    });
    for (const read of workload.reads) await make(read);
    const storedRows = await workload.storedRows(new Api(this.#urls.current, this.#token));
    const violations = await check({ workload, history, storedRows });
    this.faults.push(...violations.map(({ kind, detail }) => `${kind}: ${detail}`));
  }

  /** Sends copies of a call, at once or one after another. */
  async #make(
    call: Call,
    copies = call.method === "GET" ? 1 : randomInt(2, 4),
  ): Promise<Operation> {
    const [key, called_ms] = [randomUUID(), performance.now()];
    const sendCopy = (): Promise<Sent> => this.#send(call, this.#keepsKeys ? key : randomUUID());
    const sent = oneIn(2) ? await times(copies, () => sleep(randomInt(20)).then(sendCopy)) : [];
    while (sent.length < copies) {
      const copy = await sendCopy();
      if (sent.some(isAccepted) && !isAccepted(copy)) this.#fault("refused a repeat", call, copy);
      sent.push(copy);
    }

    // A refusal binds no later copy, which may succeed.
    const first = (sent.find(isAccepted) ?? sent[0]) as Sent;
    for (const copy of call.method === "GET" ? [] : sent.filter(isAccepted)) {
      if (!isDeepStrictEqual(copy.answer, first.answer)) this.#fault("answered anew", call, copy);
      if (!copy.isReplay) this.wrote[copy.build] += 1;
    }
    const answer = comparable(first.answer);
    return { request: call.request, answer, called_ms, returned_ms: performance.now() };
  }

  /** After a 503, the same key goes to either Worker again. */
  #send(call: Call, key: string): Promise<Sent> {
    return until(`an answer to ${call.path}`, async () => {
      const either = phase === "released" ? "released" : oneOf(BUILDS);
      // The release would show a deleted SKU as empty, and an expiry that it has not recorded.
      const isOutdated = phase === "migrated" && call.method === "GET";
      const build = isReleased(call) && !isOutdated ? either : "current";
      // To end a hold as it has been ended already changes nothing, and the release still does that.
      const mayRepeat = ["confirm", "cancel"].includes(call.request.kind);
      const mustRefuse = phase === "migrated" && build === "released" && !mayRepeat;
      const reply = await send(call, {
        url: this.#urls[build],
        token: this.#token,
        key: call.method === "GET" ? undefined : key,
        resetAfterMs: undefined,
      });
      if (!reply || reply.status === 503) return undefined;
      const sent = { ...reply, build };
      if (mustRefuse && isAccepted(sent)) this.#fault("wrote after the migration", call, sent);
      const isVerdict = isAccepted(sent) || [404, 409].includes(sent.status);
      if (!isVerdict) this.#fault("gave an error", call, sent);
      return sent;
    });
  }

  #fault(what: string, { path }: Call, { build, answer }: Sent): void {
    this.faults.push(`the ${build} Worker ${what} on ${path}: ${JSON.stringify(answer)}`);
  }
}

type Sent = Reply & { build: Build["name"] };

const isAccepted = ({ status }: Sent): boolean => status < 300;

/** Whether the release has its route and its fields. */
function isReleased({ method, path, body = {} }: Call): boolean {
  const hasNewField = ["if_available", "seats", "any_of"].some((field) => field in body);
  const isNew = hasNewField || /transactions|deposit|withdraw|resources/.test(path);
  return !isNew && ["GET", "POST", "PUT"].includes(method);
}

/** The release counts neither a hold's versions nor the free seats, of which it knows only one. */
function comparable(answer: Answer): Answer {
  return {
    ...(answer.code === "slot_taken" && { seats_available: 0 }),
    ...answer,
    ...(answer.lines && { version: null }),
    ...(answer.results && { results: answer.results.map(comparable) }),
  };
}

/** The release can confirm a hold whose units it has shown free, so no hold expires here. */
function lasting(call: Call): Call {
  if (call.request.kind !== "hold") return call;
  return { ...call, body: { ...call.body, ttl_seconds: 86_400 } };
}

async function open(database: DatabaseName, strategy: string, keepsKeys = true): Promise<Run> {
  const { token = "" } = await new Api(urls.released).sandbox({ strategy, database, work_ms: 2 });
  return new Run(urls, token, keepsKeys);
}

/** Copies under keys of their own do take effect twice, and that must be seen. */
async function checkThatDoublesShow(): Promise<void> {
  const run = await open("d1", "batched", false);
  await run.drive(account, 1000);
  if (!run.faults.some((fault) => fault.startsWith("surplus"))) {
    throw new Error("a doubled write went unnoticed");
  }
}

/** Gives what to print. */
async function share(database: DatabaseName, strategy: string): Promise<string> {
  const run = await open(database, strategy);
  await Promise.all([stock, seats, account].map((workload) => run.drive(workload, LOAD_MS)));
  const { faults, wrote } = run;
  if (BUILDS.some((build) => wrote[build] === 0)) faults.push("one of the Workers took no part");
  if (faults.length > 0) process.exitCode = 1;
  const title = `${faults.length > 0 ? "FAIL" : "ok  "} ${strategy} on ${database}`.padEnd(32);
  const shares = BUILDS.map((build) => `${build} wrote ${wrote[build]}`).join(", ");
  return [title + shares, ...faults.slice(0, 20)].join("\n     ");
}

async function migrateAll(): Promise<void> {
  await sleep(LOAD_MS / 3);
  phase = "migrating";
  await Promise.all(DATABASES.map((database) => upgrade(deployment, database)));
  phase = "migrated";
}

const builds = [await releasedBuild(), await currentBuild()];
const deployment = await Deployment.start(servingD1);
const running: { stop(): Promise<void> }[] = [deployment];
const urls = {} as Urls;
let phase: "released" | "migrating" | "migrated" = "released";
try {
  for (const database of DATABASES) {
    await writeTables(deployment, database, load<{ schema: string[] }>(`shop-${database}`).schema);
  }
  const { migrate, adjust = (isolate) => isolate } = usingD1(deployment.worker.directUrl);
  for (const { name, code } of builds) {
    const { vars } = deployment;
    const worker = await Worker.start({ vars, migrate, adjust: (one) => code(adjust(one)) });
    running.push(worker);
    urls[name] = worker.directUrl;
  }
  const runs = DATABASES.flatMap((database) =>
    ["batched", "redis-fair"].map((strategy) => share(database, strategy)),
  );
  const [reports] = await Promise.all([Promise.all(runs), migrateAll()]);
  console.log(reports.join("\n"));
  await checkThatDoublesShow();
} finally {
  for (const part of running.toReversed()) await part.stop();
}
