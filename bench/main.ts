// Runs the benchmarks whose name starts with the argument. `scripts/bench` builds what they need.
import { mkdirSync, writeFileSync } from "node:fs";
import { parseArgs } from "node:util";

import { fromRoot } from "../tests/support/index.ts";
import { type Benchmark, type Findings, perform } from "./lib/benchmark.ts";
import { drawChart } from "./lib/chart.ts";
import { describeMachine } from "./lib/machine.ts";
import { formatTable, formatTargets } from "./lib/print.ts";

/** Loaded late, so that a name can be checked before anything is installed or built. */
const BENCHMARKS: Record<string, () => Promise<Benchmark>> = {
  package: async () => (await import("./package.ts")).npmPackage,
  locks: async () => (await import("./locks/index.ts")).locks,
  "api-d1": async () => (await import("./api/d1.ts")).d1,
  "api-postgres": async () => (await import("./api/postgres.ts")).postgres,
  "api-flash-sale": async () => (await import("./api/flash-sale.ts")).flashSale,
  "api-history": async () => (await import("./api/history.ts")).history,
};

const { values, positionals } = parseArgs({
  options: { check: { type: "boolean" } },
  allowPositionals: true,
  strict: false,
});
const wanted = positionals.join(" ");
const chosen = Object.entries(BENCHMARKS).filter(([name]) => name.startsWith(wanted));
if (chosen.length === 0) {
  console.error(`No benchmark starts with "${wanted}": ${Object.keys(BENCHMARKS).join(", ")}`);
  process.exit(2);
}
if (values.check) process.exit();

const machine = describeMachine();
const benchmarks: Record<string, Findings & { seconds: number }> = {};
mkdirSync(fromRoot("dist"), { recursive: true });
for (const [name, load] of chosen) {
  console.log(`## ${name}\n`);
  const start = performance.now();
  const findings = await perform(await load()).catch(console.error);
  if (!findings) {
    process.exitCode = 1;
    continue;
  }
  benchmarks[name] = { ...findings, seconds: Math.round((performance.now() - start) / 1000) };
  for (const table of findings.tables) console.log(formatTable(table));
  // After each, so that an interrupted run keeps what it has.
  writeFileSync(fromRoot("dist/bench.json"), JSON.stringify({ machine, benchmarks }, null, 2));
}

const tables = Object.values(benchmarks).flatMap((findings) => findings.tables);
const targets = Object.values(benchmarks).flatMap((findings) => findings.targets);
console.log(`## Targets\n\n${formatTargets(targets)}`);
writeFileSync(fromRoot("dist/bench.svg"), drawChart(tables));
