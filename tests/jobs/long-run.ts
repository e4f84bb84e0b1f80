// `once` and `lead` among real processes, with wrong clocks, kills and pauses.
import assert from "node:assert/strict";
import { type ChildProcess, spawn } from "node:child_process";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

import { fromRoot, startRedis, times, until } from "../support/index.ts";
import type { Orders } from "./instance.ts";

const TICKS = 50;
/** Several share a clock, so that they reach each tick together. */
const SKEWS_MS = [30_000, 30_000, 30_000, 29_990, 29_000, 0, 0, -12_345, -30_000, -30_000];
const LEASE_MS = 2_000;
const CANDIDATES = 5;
const FAULTS = 16;

const redis = await times(3, () => startRedis());
const nodes = redis.map(({ url, token }) => ({ url, token }));
const running = new Set<ChildProcess>();
const monotonicMs = (): number => Number(process.hrtime.bigint()) / 1e6;

function start(orders: Omit<Orders, "nodes">, onLine: (words: string[]) => void): ChildProcess {
  const args = [fromRoot("tests/jobs/instance.ts"), JSON.stringify({ nodes, ...orders })];
  const child = spawn(process.execPath, args, { stdio: ["pipe", "pipe", "inherit"] });
  createInterface(child.stdout).on("line", (line) => onLine(line.split(" ")));
  running.add(child);
  return child.on("close", () => running.delete(child));
}

async function runTicks(): Promise<void> {
  const job = { startMs: Date.now() + 32_000, periodMs: 200, ticks: TICKS };
  const runs: Record<string, number[]> = {};
  const count = ([store = "", tick]: string[]): unknown => (runs[store] ??= []).push(Number(tick));
  const instance = async (skewMs: number): Promise<void> => {
    await sleep(randomInt(8_000));
    assert.deepEqual(await once(start({ skewMs, job }, count), "close"), [0, null]);
  };
  await Promise.all(SKEWS_MS.map(instance));
  const { forgetful = [], ...stores } = runs;
  assert.ok(forgetful.length > TICKS, "a job that was kept for 10 ms was never repeated");
  assert.equal(Object.keys(stores).length, 3);
  for (const [store, ticks] of Object.entries(stores)) {
    const sorted = ticks.toSorted((a, b) => a - b);
    assert.deepEqual(sorted, [...Array(TICKS).keys()], store);
    console.log(`ok   ${store}: ${SKEWS_MS.length} processes ran each of ${TICKS} ticks once`);
  }
}

interface Term {
  leader: ChildProcess;
  fromMs: number;
  toMs: number;
}

/** Starts a candidate, which records its terms by their fences. */
function stand(name: string, terms: Map<string, Term>): ChildProcess {
  const orders = { skewMs: randomInt(-30_000, 30_000), job: { name, leaseMs: LEASE_MS } };
  const leader = start(orders, ([fence = "", fromMs, toMs]) =>
    terms.set(fence, { leader, fromMs: Number(fromMs), toMs: Number(toMs) }),
  );
  return leader;
}

const inOrder = (terms: Map<string, Term>): Term[] =>
  [...terms.values()].sort((a, b) => a.fromMs - b.fromMs);
const hasOverlap = (terms: Term[]): boolean =>
  terms.some((term, at) => term.fromMs < (terms[at - 1]?.toMs ?? 0));

async function runLeaders(): Promise<void> {
  const apart = new Map<string, Term>();
  const strangers = ["one", "another"].map((name) => stand(name, apart));
  await until("leaders of two names to be seen together", () => hasOverlap(inOrder(apart)));
  for (const stranger of strangers) stranger.kill("SIGKILL");

  const terms = new Map<string, Term>();
  const candidates = await times(CANDIDATES, async () => stand("leader", terms));
  const electedAfter = (ms: number): Promise<Term> =>
    until("a leader", () => inOrder(terms).find(({ fromMs }) => fromMs > ms));
  let { leader } = await electedAfter(0);
  let longestMs = 0;
  for (let fault = 0; fault < FAULTS; fault++) {
    await sleep(LEASE_MS / 2 + randomInt(LEASE_MS / 2));
    const victims = new Set([leader, candidates[randomInt(CANDIDATES)] ?? leader]);
    const [isKill, faultMs] = [fault % 2 === 0, monotonicMs()];
    for (const victim of victims) victim.kill(isKill ? "SIGKILL" : "SIGSTOP");
    const next = await electedAfter(faultMs);
    [leader, longestMs] = [next.leader, Math.max(longestMs, next.fromMs - faultMs)];
    for (const victim of victims) {
      if (isKill) candidates[candidates.indexOf(victim)] = stand("leader", terms);
      else victim.kill("SIGCONT");
    }
  }
  await sleep(LEASE_MS / 2);
  assert.ok(!hasOverlap(inOrder(terms)), "two candidates saw `held` at once");
  assert.ok(longestMs <= 2 * LEASE_MS, `there was no leader for ${longestMs} ms`);
  console.log(
    `ok   ${terms.size} terms under ${FAULTS} kills and pauses, none overlapping; with a lease of ` +
      `${LEASE_MS} ms, the longest wait for a leader was ${Math.round(longestMs)} ms`,
  );
}

try {
  await Promise.all([runTicks(), runLeaders()]);
} finally {
  for (const child of running) child.kill("SIGKILL");
  await Promise.all(redis.map((node) => node.stop()));
}
