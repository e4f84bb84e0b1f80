// Runs the benchmarks whose name starts with the argument. `scripts/bench` builds what they need.
import { mkdirSync, writeFileSync } from "node:fs";
import { parseArgs } from "node:util";

import { fromRoot } from "../tests/support/index.ts";
import { type Choices, FLAGS, readChoices } from "./api/choices.ts";
import { type Findings, type Keep, perform } from "./lib/benchmark.ts";
import { drawChart } from "./lib/chart.ts";
import { describeMachine } from "./lib/machine.ts";
import { formatTable, formatTargets } from "./lib/print.ts";

type Benchmark = (keep: Keep, choices: Choices) => Promise<Findings>;

/** Loaded late, so that a name can be checked before anything is installed or built. */
const BENCHMARKS: Record<string, () => Promise<Benchmark>> = {
  package: async () => (await import("./package.ts")).npmPackage,
  "locks-contended": async () => (await import("./locks/index.ts")).contended,
  "locks-variants": async () => (await import("./locks/index.ts")).variants,
  "locks-uncontended": async () => (await import("./locks/index.ts")).uncontended,
  crowds: async () => (await import("./crowds/index.ts")).crowds,
  "api-rivals": async () => (await import("./api/rivals.ts")).againstRivals,
  "api-shapes": async () => (await import("./api/throughput.ts")).byShape,
  "api-far": async () => (await import("./api/throughput.ts")).farAway,
  "api-lanes": async () => (await import("./api/throughput.ts")).inLanes,
  "api-flash-sale": async () => (await import("./api/flash-sale.ts")).flashSale,
  "api-history": async () => (await import("./api/history.ts")).history,
  "api-costs": async () => (await import("./api/costs.ts")).costs,
  upgrade: async () => (await import("./api/upgrade.ts")).upgrade,
};

const { chosen, choices, check } = readArguments();
if (check) process.exit();

const machine = describeMachine();
const benchmarks: Record<string, Findings & { seconds: number }> = {};
mkdirSync(fromRoot("dist"), { recursive: true });
for (const [name, load] of chosen) {
  console.log(`## ${name}\n`);
  const start = performance.now();
  const benchmark = await load();
  const findings = await perform((keep) => benchmark(keep, choices)).catch(console.error);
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

function readArguments() {
  try {
    const options = { check: { type: "boolean" }, ...FLAGS } as const;
    const { values, positionals } = parseArgs({ options, allowPositionals: true });
    const wanted = positionals.join(" ");
    const chosen = Object.entries(BENCHMARKS).filter(([name]) => name.startsWith(wanted));
    if (chosen.length > 0) return { chosen, choices: readChoices(values), check: values.check };
    throw new Error(`No benchmark starts with "${wanted}": ${Object.keys(BENCHMARKS).join(", ")}`);
  } catch (error) {
    console.error((error as Error).message);
    process.exit(2);
  }
}
