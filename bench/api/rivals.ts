// Each host against the write that people would make themselves, on the same tables.
import { readFileSync } from "node:fs";

import { type Findings, type Keep, perform, type Table } from "../lib/benchmark.ts";
import { compare, type Figures, type Row } from "../lib/rounds.ts";
import type { Choices } from "./choices.ts";
import { type DatabaseKind, openDatabase } from "./databases.ts";
import { applyLoad, CLIENTS, type Load, SECONDS, warmUp } from "./load.ts";
import { runPgbench } from "./pgbench.ts";
import { openRivalWorker, openServer, openShop, type Shop } from "./shops.ts";

const PGBENCH_CONNECTIONS = [4, 16, 64];
const MOST_MEGABYTES = 100;
const SHAPES = ["hot", "spread", "zipf", "cart"] as const;

/** The ways in which one side can be run. Its figure for a shape is that of the best. */
type Runs = ((load: Load) => Promise<Figures>)[];

interface Side {
  name: string;
  open(keep: Keep): Promise<Runs>;
}

interface Match {
  database: DatabaseKind;
  title: string;
  ours: Side;
  rival: Side;
  /** Our rate over the rival's. */
  targets: Record<(typeof SHAPES)[number], number>;
}

const MATCHES: Match[] = [
  {
    database: "postgres",
    title: "The server on PostgreSQL",
    ours: { name: "Fencepost", open: server },
    rival: { name: "pgbench", open: pgbench },
    targets: { hot: 4, spread: 1.1, zipf: 1.5, cart: 2.5 },
  },
  {
    database: "d1",
    title: "The Worker on D1",
    ours: { name: "Fencepost", open: async (keep) => overHttp(await openShop(keep, "batched")) },
    rival: { name: "JavaScript", open: async (keep) => overHttp(await openRivalWorker(keep)) },
    targets: { hot: 2, spread: 2, zipf: 2, cart: 2 },
  },
];

export async function againstRivals(_: Keep, choices: Choices): Promise<Findings> {
  const ratios: Table = { title: "Our rate over the rival's", rows: [] };
  const findings: Findings = { tables: [], targets: [] };
  for (const match of MATCHES) {
    if (choices.databases?.includes(match.database) === false) continue;
    const { title, ours, rival, targets } = match;
    const rows = await perform((keep) => measure(keep, match, choices));
    findings.tables.push({ title, rows, charted: ["perSecond"] });

    const rate = ({ name }: Side, shape: string): number =>
      rows.find((row) => row.name === `${name}, ${shape}`)?.median.perSecond ?? NaN;
    const median: Figures = {};
    for (const shape of SHAPES) {
      const value = rate(ours, shape) / rate(rival, shape);
      if (Number.isNaN(value)) continue;
      median[shape] = value;
      const name = `${title} over ${rival.name}, ${shape}`;
      findings.targets.push({ name, value, atLeast: targets[shape] });
    }
    if (!choices.only) ratios.rows.push({ name: `${title}, over ${rival.name}`, median, runs: [] });

    const peaks = rows.flatMap(({ runs }) => runs.flatMap(({ peakMb }) => peakMb ?? []));
    if (peaks.length === 0) continue;
    const name = "The server's peak memory, MB";
    findings.targets.push({ name, value: Math.max(...peaks), atMost: MOST_MEGABYTES });
  }
  if (ratios.rows.length > 0) findings.tables.unshift(ratios);
  return findings;
}

async function measure(keep: Keep, match: Match, choices: Choices): Promise<Row[]> {
  const { shapes = SHAPES, clients = CLIENTS, seconds = SECONDS, rounds, only } = choices;
  const sides: { name: string; runs: Runs }[] = [];
  for (const { name, open } of only ? [match[only]] : [match.ours, match.rival]) {
    sides.push({ name, runs: await open(keep) });
  }
  const subjects = shapes.flatMap((shape) =>
    sides.flatMap(({ name, runs }) =>
      runs.map((run) => ({
        name: `${name}, ${shape}`,
        run: () => run({ shape, clients, seconds }),
      })),
    ),
  );
  const rate = ({ median }: Row): number => median.perSecond ?? 0;
  const byName = Map.groupBy(await compare(subjects, rounds), ({ name }) => name);
  return [...byName.values()].map((rows) =>
    rows.reduce((best, row) => (rate(row) > rate(best) ? row : best)),
  );
}

async function overHttp(shop: Shop): Promise<Runs> {
  await warmUp(shop);
  return [(load) => applyLoad(shop, load)];
}

async function server(keep: Keep): Promise<Runs> {
  const shop = await openServer(keep, await openDatabase(keep, "postgres"));
  return [async (load) => ({ ...(await applyLoad(shop, load)), peakMb: peakMb(shop.server.pid) })];
}

async function pgbench(keep: Keep): Promise<Runs> {
  const database = await openDatabase(keep, "postgres");
  await database.query("CREATE TABLE outbox (id bigserial PRIMARY KEY, body text NOT NULL)");
  return PGBENCH_CONNECTIONS.map((clients) => (load) => runPgbench(database, { ...load, clients }));
}

/** The most that a process has had resident since it started, as Linux counts it. */
function peakMb(pid: number): number {
  const kibibytes = /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1];
  return (Number(kibibytes) * 1024) / 1e6;
}
