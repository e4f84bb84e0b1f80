// One run of the server's rival: pgbench sends each write to PostgreSQL as one prepared statement.
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { promisify } from "node:util";

import { fromRoot } from "../../tests/support/index.ts";
import type { Figures } from "../lib/rounds.ts";
import { range } from "../lib/stats.ts";
import type { Database } from "./databases.ts";
import type { Load } from "./load.ts";
import { Catalogue, LONGEST_CART, PLENTY, type Shape, SKUS, STRIDE } from "./shapes.ts";
import { readLevels, restockBySql, startingWith } from "./stock.ts";

/** pgbench takes no exponent nearer to 1. */
const POPULAR = `random_zipfian(1, ${SKUS}, 1.001) * ${STRIDE} % ${SKUS}`;
/** pgbench has no loops, so a line whose SKU is in the cart already is drawn again this often. */
const REDRAWS = 4;
/** Each statement is planned once, and finds its rows by their key however small the table is. */
const PLANNING = [
  "plan_cache_mode=force_generic_plan",
  "enable_seqscan=off",
  "enable_bitmapscan=off",
  "jit=off",
];

/** The shapes of `shapes.ts`, in pgbench's language. */
const SCRIPTS: Partial<Record<Shape, string[]>> = {
  hot: ["\\set sku1 0", statement("sale")],
  spread: [`\\set sku1 random(0, ${SKUS - 1})`, statement("sale")],
  zipf: [`\\set sku1 ${POPULAR}`, statement("sale")],
  cart: [
    `\\set lines random(1, ${LONGEST_CART})`,
    ...range(LONGEST_CART).flatMap(drawLine),
    statement("hold"),
  ],
};

function statement(name: string): string {
  return readFileSync(fromRoot("bench/api/pgbench", `${name}.sql`), "utf8");
}

function drawLine(earlier: number): string[] {
  const line = `sku${earlier + 1}`;
  const isTaken = range(earlier).map((index) => `:${line} = :sku${index + 1}`);
  const redraw = `\\set ${line} CASE WHEN ${isTaken.join(" OR ")} THEN ${POPULAR} ELSE :${line} END`;
  return [`\\set ${line} ${POPULAR}`, ...range(earlier && REDRAWS).map(() => redraw)];
}

/** It throws unless the database ends up with exactly as many whole writes as pgbench counted. */
export async function runPgbench({ url, query }: Database, load: Load): Promise<Figures> {
  const script = SCRIPTS[load.shape];
  if (!script) throw new Error(`pgbench has no script for the shape ${load.shape}`);
  const { prefix, skus } = new Catalogue();
  await restockBySql(query, skus, PLENTY);
  await query("ANALYZE stock");
  const env = { ...process.env, PGOPTIONS: PLANNING.map((setting) => `-c ${setting}`).join(" ") };
  const options = [
    "--protocol=prepared",
    "--no-vacuum",
    "--random-seed=rand",
    `--client=${load.clients}`,
    `--time=${load.seconds}`,
    `--define=prefix=${prefix}`,
    "--file=-",
  ];
  const running = promisify(execFile)("pgbench", [...options, url], { env });
  // If pgbench does not start, its own error says why.
  running.child.stdin?.on("error", () => {}).end(script.join("\n"));
  const { stdout } = await running;
  const read = (pattern: RegExp): number => Number(pattern.exec(stdout)?.[1]);
  if (read(/failed transactions: (\d+)/) > 0) throw new Error(`some writes failed:\n${stdout}`);

  const levels = await readLevels(query, prefix);
  const [stored = {}] = await query(`SELECT
    (SELECT COUNT(*) FROM idempotency_records WHERE fingerprint LIKE '%${prefix}%') AS records,
    (SELECT COUNT(DISTINCT hold) FROM hold_lines JOIN holds USING (tenant)
      WHERE tenant = 'main' AND holds.id = hold AND ${startingWith(prefix)}) AS holds`);
  const writes = levels.reduce((sum, { sold }) => sum + sold, Number(stored.holds));
  const counted = read(/actually processed: (\d+)/);
  if (writes !== counted || Number(stored.records) !== counted) {
    throw new Error(
      `pgbench counted ${counted} writes, but there are ${writes}, and ${stored.records} records`,
    );
  }
  return { perSecond: read(/^tps = ([\d.]+)/m), connections: load.clients };
}
