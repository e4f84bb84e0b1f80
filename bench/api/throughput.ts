// Writes a second: by shape of traffic, with the database far away, and in several lanes.
import { quickLogin, startBackends } from "../../tests/support/index.ts";
import { type Findings, type Keep, perform, type Table, type Target } from "../lib/benchmark.ts";
import { Link } from "../lib/link.ts";
import { compare, type Figures, type Subject } from "../lib/rounds.ts";
import type { Choices } from "./choices.ts";
import { DATABASE_NAMES, type DatabaseKind, openDatabase } from "./databases.ts";
import { applyLoad, CLIENTS, SECONDS, warmUp } from "./load.ts";
import type { Shape } from "./shapes.ts";
import { openShop, type Shop } from "./shops.ts";

const FAR_MS = 10;

const DEFAULT = "batched";
const STRATEGIES: Record<DatabaseKind, string[]> = {
  d1: [DEFAULT, "optimistic", "durable-object"],
  postgres: [DEFAULT, "optimistic", "pessimistic", "durable-object"],
  mysql: [DEFAULT, "optimistic", "pessimistic", "durable-object"],
};

/** A table's rows are every shape, under every strategy, in every number of lanes. */
interface Grid {
  database: DatabaseKind;
  roundTripMs?: number;
  strategies: string[];
  lanes: number[];
  shapes: Shape[];
}

interface Cell {
  strategy: string;
  lanes: number;
  shape: Shape;
}

interface Measured extends Grid {
  table: Table;
  /** NaN for a cell that the flags left out. */
  figure(cell: Partial<Cell>, measure?: keyof Figures): number;
}

export async function byShape(_: Keep, choices: Choices): Promise<Findings> {
  const grids: Measured[] = [];
  for (const database of choices.databases ?? (["d1", "postgres"] as const)) {
    const shapes: Shape[] = ["hot", "spread", "zipf", "cart"];
    const grid = { database, strategies: STRATEGIES[database], lanes: [1], shapes };
    grids.push(await measure("By shape", grid, choices));
  }
  return findings(grids, (grid) => [
    ...(["spread", "zipf", "cart"] as const).map((shape) => ({
      name: `${shape} over hot`,
      value: grid.figure({ shape }, "overHot"),
      atLeast: shape === "cart" ? 0.6 : 0.8,
    })),
    { name: "batched over the next best, in its worst shape", value: lead(grid), atLeast: 1 },
  ]);
}

export async function farAway(_: Keep, choices: Choices): Promise<Findings> {
  const grids: Measured[] = [];
  for (const database of choices.databases ?? (["postgres"] as const)) {
    // Locally D1 is inside workerd, where nothing can delay it.
    if (database === "d1") continue;
    const [strategies, shapes] = [[DEFAULT, "pessimistic"], ["hot", "cart"] as Shape[]];
    const grid = { database, roundTripMs: FAR_MS, strategies, lanes: [1], shapes };
    grids.push(await measure(`${FAR_MS} ms away`, grid, choices));
  }
  return findings(grids, (grid) => [
    { name: `batched over the next best, ${FAR_MS} ms away`, value: lead(grid), atLeast: 5 },
  ]);
}

export async function inLanes(_: Keep, choices: Choices): Promise<Findings> {
  const grids: Measured[] = [];
  for (const database of choices.databases ?? (["d1", "postgres"] as const)) {
    const shapes: Shape[] = ["cart", "shared"];
    const grid = { database, strategies: [DEFAULT], lanes: [1, 2], shapes };
    grids.push(await measure("In lanes", grid, choices));
  }
  return findings(grids, ({ figure, shapes }) => [
    {
      name: "Two lanes that share hot keys, over one",
      value: Math.min(
        ...shapes.map((shape) => figure({ shape, lanes: 2 }) / figure({ shape, lanes: 1 })),
      ),
      atLeast: 0.5,
    },
    {
      name: "The least served client of two lanes, over the mean",
      value: figure({ shape: "shared", lanes: 2 }, "leastServed"),
      atLeast: 0.25,
    },
  ]);
}

/** Leaves out the targets whose cells were not run. */
function findings(grids: Measured[], targetsOf: (grid: Measured) => Target[]): Findings {
  const targets = grids.flatMap((grid) =>
    targetsOf(grid).map((one) => ({
      ...one,
      name: `${one.name}, on ${DATABASE_NAMES[grid.database]}`,
    })),
  );
  return {
    tables: grids.map(({ table }) => table),
    targets: targets.filter(({ value }) => !Number.isNaN(value)),
  };
}

/** The default strategy's rate over that of the best other, in the shape where that is least. */
function lead({ figure, strategies, shapes }: Measured): number {
  const others = strategies.filter((name) => name !== DEFAULT);
  const ratios = shapes.flatMap((shape) =>
    others.map((strategy) => figure({ shape }) / figure({ shape, strategy })),
  );
  return ratios.length > 0 ? Math.min(...ratios) : NaN;
}

/** Stops its servers when it is done, so that they take nothing from the next table. */
async function measure(title: string, usual: Grid, choices: Choices): Promise<Measured> {
  const { strategies = usual.strategies, lanes = usual.lanes, shapes = usual.shapes } = choices;
  const { clients = CLIENTS, seconds = SECONDS, rounds } = choices;
  const grid = { ...usual, strategies, lanes, shapes };
  const label = (cell: Cell): string =>
    `${cell.strategy}${cell.lanes > 1 ? ` in ${cell.lanes} lanes` : ""}, ${cell.shape}`;
  const cells: Cell[] = [];
  const rows = await perform(async (keep) => {
    const subjects: Subject[] = [];
    for (const strategy of strategies) {
      for (const count of lanes) {
        const shop = await open(keep, grid, strategy, count);
        await warmUp(shop);
        for (const shape of shapes) {
          const cell = { strategy, lanes: count, shape };
          cells.push(cell);
          subjects.push({
            name: label(cell),
            // The others are slow to drain, and lose by far more than runs differ.
            once: strategy !== DEFAULT && rounds === undefined,
            run: () => applyLoad(shop, { shape, clients, seconds }),
          });
        }
      }
    }
    return compare(subjects, rounds);
  });
  const figure: Measured["figure"] = (cell, measure = "perSecond") => {
    const wanted = label({ strategy: DEFAULT, lanes: lanes[0] ?? 1, shape: "hot", ...cell });
    return rows.find(({ name }) => name === wanted)?.median[measure] ?? NaN;
  };
  for (const [index, { median }] of rows.entries()) {
    const overHot = (median.perSecond ?? NaN) / figure({ ...cells[index], shape: "hot" });
    if (!Number.isNaN(overHot)) median.overHot = overHot;
  }
  return {
    ...grid,
    table: { title: `${title}, on ${DATABASE_NAMES[grid.database]}`, rows },
    figure,
  };
}

/** Every shop has a database of its own, so that none meets another's rows. */
async function open(keep: Keep, grid: Grid, strategy: string, lanes: number): Promise<Shop> {
  const redis = strategy === "redlock" ? 3 : Number(strategy.startsWith("redis-"));
  const vars = { ...keep(await startBackends({ redis })).vars, LANES: `${lanes}` };
  if (grid.database === "d1") return openShop(keep, strategy, { vars });

  const database = await openDatabase(keep, grid.database);
  // Some strategies log in for each request, and should not lose by the time that hashing takes.
  if (database.kind === "postgres") await database.query(quickLogin(database.url));
  if (grid.roundTripMs) {
    const link = keep(await Link.start(database.url));
    await link.reset(grid.roundTripMs);
    database.url = link.url;
  }
  return openShop(keep, strategy, { vars, database });
}
