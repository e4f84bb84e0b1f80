// Ten minutes of faults, on one safe strategy after another and on their databases in rotation.
// With arguments, it runs the pairs whose name ("redis-fair on mysql") contains one of them, once.
import { mkdirSync, writeFileSync } from "node:fs";

import { fromRoot } from "../support/index.ts";
import { GENERAL_FAULTS, killHolder, REDIS_FAULTS } from "./faults.ts";
import { type Plan, type Report, runScenario } from "./scenario.ts";
import { type DatabaseName, Stack } from "./stack.ts";

const LEAST_FAULTS_MS = 10 * 60_000;
const LEASE_MS = 2000;
/** A waiter asks again within a third of its lease. */
const POLL_MS = Math.ceil(LEASE_MS / 3);
const LONGEST_STALL_MS = LEASE_MS + POLL_MS;
const WORK_MS = 10;
const FAILURES = fromRoot("dist/faults");

interface Offer {
  name: string;
  safe: boolean;
  databases: DatabaseName[];
}

const nameOf = ({ strategy, database }: Plan): string => `${strategy} on ${database}`;

/** Every strategy on one of its databases, then every strategy on the next. */
function inRotation(offers: Offer[]): Plan[] {
  return [0, 1, 2].flatMap((round) =>
    offers.flatMap(({ name: strategy, databases }, position) => {
      if (databases.length === 0) throw new Error(`${strategy} cannot run on this stack`);
      if (round >= databases.length) return [];
      const database = databases[(position + round) % databases.length] as DatabaseName;
      const faults = { ...GENERAL_FAULTS, ...(/^red(is|lock)/.test(strategy) && REDIS_FAULTS) };
      return { strategy, database, faults, leaseMs: LEASE_MS, workMs: WORK_MS };
    }),
  );
}

/** Prints a line about the scenario and one for each failure, and says whether it passed. */
function judge(plan: Plan, report: Report): boolean {
  const stalls = report.stalls.toSorted((a, b) => b.ms - a.ms);
  const stuck = stalls.filter(({ ms }) => ms > LONGEST_STALL_MS);
  const failures = [
    ...report.violations.map(({ kind, detail }) => `${kind}: ${detail}`),
    ...stuck.map(({ key, ms, fault }) => `stuck: ${key} for ${ms} ms, after "${fault}"`),
  ];
  const operations = report.evidence.flatMap(({ history }) => history).length;
  console.log(
    `${failures.length > 0 ? "FAIL" : "ok  "} ${nameOf(plan).padEnd(30)}` +
      `${operations} operations, longest stall ${stalls[0]?.ms} ms (${stalls[0]?.fault})`,
  );
  if (failures.length === 0) return true;
  const file = `${FAILURES}/${plan.strategy}-${plan.database}.json`;
  mkdirSync(FAILURES, { recursive: true });
  writeFileSync(file, JSON.stringify(report));
  for (const line of [...failures, `The history is in ${file}`]) console.log(`     ${line}`);
  return false;
}

/** A dead holder whose lease is three times too long must show as a stuck lock. */
async function checkTheLimitCanFail(stack: Stack): Promise<void> {
  const faults = { killHolder };
  const plan = { strategy: "redis-spin", faults, leaseMs: 3 * LEASE_MS, workMs: WORK_MS };
  const { stalls } = await runScenario(stack, { ...plan, database: "d1" });
  const longestMs = Math.max(...stalls.map(({ ms }) => ms));
  console.log(`With a lease of ${plan.leaseMs} ms, the longest stall is ${longestMs} ms.`);
  if (longestMs <= LONGEST_STALL_MS) throw new Error("a stuck lock went unnoticed");
}

const filters = process.argv.slice(2);
const totals: Record<string, number> = {};
const add = (name: string, count: number): void =>
  void (totals[name] = (totals[name] ?? 0) + count);
const stack = await Stack.start(3);
try {
  const isWanted = (plan: Plan): boolean =>
    filters.length === 0 || filters.some((filter) => nameOf(plan).includes(filter));
  const { body } = await stack.sites[0].worker.api.get<{ items: Offer[] }>("/v1/strategies");
  const offers = body.items.filter(({ safe }) => safe);
  const plans = inRotation(offers).filter(isWanted);
  if (plans.length === 0) throw new Error(`no strategy or database matches ${filters.join(", ")}`);
  await checkTheLimitCanFail(stack);
  let faultsMs = 0;
  const isDone = (runs: number): boolean =>
    filters.length > 0
      ? runs === plans.length
      : runs >= offers.length && faultsMs >= LEAST_FAULTS_MS;
  for (let runs = 0; !isDone(runs); runs += 1) {
    const plan = plans[runs % plans.length] as Plan;
    const report = await runScenario(stack, plan);
    if (!judge(plan, report)) process.exitCode = 1;
    faultsMs += report.faultsMs;
    add("faults", Object.keys(plan.faults).length);
    for (const [event, count] of Object.entries(report.counts)) add(event, count);
  }
  console.table({ "seconds under faults": Math.round(faultsMs / 1000), ...totals });
} finally {
  await stack.stop();
}
