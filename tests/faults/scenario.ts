// One strategy on one database: clients at work on both sites, one fault after another, a verdict.
import { randomInt } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

import { Api, type RedisNode, type TcpProxy } from "../support/index.ts";
import { oneIn, oneOf } from "./chance.ts";
import { check, type Evidence, type Violation } from "./checks.ts";
import type { Faults, Scene } from "./faults.ts";
import { Observations } from "./observations.ts";
import { Recorder } from "./recorder.ts";
import type { DatabaseName, Site, Stack } from "./stack.ts";
import { type Stall, Stalls } from "./stalls.ts";
import { WORKLOADS } from "./workloads/index.ts";

const KEYS = WORKLOADS.flatMap(({ probes }) => Object.keys(probes));
/** For each workload, on each site. */
const CLIENTS = 2;
const LONGEST_REST_MS = 300;
const CALM_MS = 250;
/** Each workerd process has Durable Objects of its own. */
const ON_DURABLE_OBJECTS = ["durable-object", "batched", "redis-lua"];

export interface Plan {
  strategy: string;
  database: DatabaseName;
  leaseMs: number;
  workMs: number;
  faults: Faults;
}

export interface Report {
  evidence: Evidence[];
  violations: Violation[];
  stalls: Stall[];
  /** How often each thing that a client can meet was met. */
  counts: Record<string, number>;
  /** From the first fault to the end of the last. */
  faultsMs: number;
}

export async function runScenario(stack: Stack, plan: Plan): Promise<Report> {
  const { strategy, database, leaseMs, workMs } = plan;
  const settings = { strategy, database, lease_ms: leaseMs, work_ms: workMs };
  const sandbox = await new Api(stack.sites[0].worker.directUrl).sandbox(settings);
  return new Scenario(stack, plan, sandbox).run();
}

class Scenario {
  readonly #stack: Stack;
  readonly #plan: Plan;
  readonly #sandbox: Api;
  readonly #recorders: Recorder[];
  readonly #stalls: Stalls;
  readonly #observations = new Observations();
  #isOver = false;
  /** Clients start nothing while there is a watch, so that waiting is not taken for a stuck lock. */
  #watching: Promise<unknown> | undefined;

  constructor(stack: Stack, plan: Plan, sandbox: Api) {
    this.#stack = stack;
    this.#plan = plan;
    this.#sandbox = sandbox;
    this.#stalls = new Stalls(KEYS, !ON_DURABLE_OBJECTS.includes(plan.strategy));
    for (const site of stack.sites) {
      const link = site.databaseLinks[plan.database];
      link.onRequest = (bytes) => this.#stalls.noteRequest(site, bytes, Date.now());
    }
    const target = {
      urls: stack.sites.map(({ worker }) => worker.directUrl),
      token: sandbox.token ?? "",
      refusesFromCache: plan.strategy === "redis-lua",
      observations: this.#observations,
    };
    this.#recorders = WORKLOADS.map((workload) => new Recorder(workload, target));
  }

  async run(): Promise<Report> {
    const { sites } = this.#stack;
    for (const recorder of this.#recorders) {
      for (const call of recorder.workload.setup)
        await recorder.insist(call, oneOf(sites).worker.directUrl);
    }
    const clients = this.#recorders.flatMap((recorder) =>
      sites.flatMap((site) => Array.from({ length: CLIENTS }, () => this.#client(recorder, site))),
    );
    const injecting = this.#injectFaults().finally(() => (this.#isOver = true));
    // Even after a failure, nothing may be left sending signals once the stack is stopped.
    await Promise.allSettled([injecting, ...clients]);
    const [faultsMs] = await Promise.all([injecting, ...clients]);
    const evidence = await Promise.all(
      this.#recorders.map((recorder) => recorder.gather(this.#sandbox)),
    );
    const { counts } = this.#observations;
    const violations = [
      ...this.#observations.violations,
      ...(await Promise.all(evidence.map(check))).flat(),
    ];
    return { evidence, violations, stalls: this.#stalls.measure(), counts, faultsMs };
  }

  async #client(recorder: Recorder, site: Site): Promise<void> {
    const { workload, history } = recorder;
    while (!this.#isOver) {
      await recorder.attempt(
        oneIn(5) ? oneOf(workload.reads) : workload.nextWrite(history),
        site.worker.directUrl,
      );
      await sleep(randomInt(LONGEST_REST_MS));
      await this.#watching;
    }
  }

  async #injectFaults(): Promise<number> {
    const startedMs = Date.now();
    for (const [name, inject] of Object.entries(this.#plan.faults)) {
      await sleep(CALM_MS);
      await inject(this.#scene(name));
      await this.#watch(name, this.#stack.sites);
    }
    return Date.now() - startedMs;
  }

  #scene(fault: string): Scene {
    const { sites, databases, redis } = this.#stack;
    const { strategy, database, leaseMs } = this.#plan;
    const [victim, survivor] = oneIn(2) ? sites : [sites[1], sites[0]];
    const node = strategy === "redlock" ? randomInt(redis.length) : 0;
    return {
      victim,
      leaseMs,
      databaseName: database,
      database: databases[database],
      databaseLink: victim.databaseLinks[database],
      redis: redis[node] as RedisNode,
      redisLink: victim.redisLinks[node] as TcpProxy,
      watchSurvivor: () => this.#watch(fault, [survivor]),
    };
  }

  /** Sends a write for every key. It joins the queue behind whatever the fault has left there. */
  async #watch(fault: string, sites: Site[]): Promise<void> {
    const fromMs = Date.now();
    const probes = this.#recorders.flatMap((recorder) =>
      Object.entries(recorder.workload.probes).flatMap(([key, probe]) =>
        sites.map(async (site) => {
          await recorder.insist(probe(), site.worker.directUrl);
          this.#stalls.noteWatch({ fault, key, site, fromMs, toMs: Date.now() });
        }),
      ),
    );
    await (this.#watching = Promise.all(probes));
  }
}
