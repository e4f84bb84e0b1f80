import { median, range } from "./stats.ts";

/** What one run measured. A measure that does not apply to its subject is left out. */
export type Figures = Partial<Record<Measure, number>>;
export type Measure = keyof typeof MEASURES;

/** Every measure, with its column heading. */
export const MEASURES = {
  perSecond: "Per second",
  overHot: "Over hot",
  hot: "hot",
  spread: "spread",
  zipf: "zipf",
  cart: "cart",
  connections: "Connections",
  totalMs: "All done, ms",
  p50Ms: "p50, ms",
  p99Ms: "p99, ms",
  handoffMs: "Hand-off, ms",
  bystanderMs: "A section on another name, ms",
  lost: "Leases lost",
  refusalMs: "Refusal, ms",
  httpRequests: "HTTP requests",
  redisCommands: "Redis commands",
  unwritten: "Not 2xx",
  leastServed: "Least served",
  generatorPercent: "wrk, % of a core",
  roundTrips: "Database round trips",
  rowsRead: "Rows read",
  sold: "Sold",
  failures: "5xx",
  holds: "Holds made",
  holdP99Ms: "Hold p99, ms",
  peakMb: "Peak memory, MB",
  heapMb: "Peak heap, MB",
  wasmMb: "Wasm memory, MB",
  kilobytes: "KB",
  gzippedKilobytes: "Gzipped, KB",
  loadMs: "Load, ms",
};

export interface Subject {
  name: string;
  /** Runs in the first round only. */
  once?: boolean;
  /** Throws if the run broke its invariant. */
  run(): Promise<Figures>;
}

export interface Row {
  name: string;
  /** Each measure's median over the runs. */
  median: Figures;
  runs: Figures[];
}

export const ROUNDS = 3;

/** Runs the subjects in turn, round after round, so that a slow minute falls on all of them. */
export async function compare(subjects: readonly Subject[], rounds = ROUNDS): Promise<Row[]> {
  const entries = subjects.map((subject) => ({ subject, runs: [] as Figures[] }));
  for (const round of range(rounds)) {
    for (const { subject, runs } of round % 2 ? entries.toReversed() : entries) {
      if (subject.once && round > 0) continue;
      showProgress(`round ${round + 1} of ${rounds}: ${subject.name}`);
      runs.push(
        await subject.run().catch((cause: Error) => {
          throw new Error(`${subject.name}: ${cause.message}`, { cause });
        }),
      );
    }
  }
  showProgress("");
  return entries.map(({ subject, runs }) => ({ name: subject.name, median: medians(runs), runs }));
}

function showProgress(text: string): void {
  if (process.stderr.isTTY) process.stderr.write(`\r\x1b[K${text}`);
}

function medians(runs: Figures[]): Figures {
  const result: Figures = {};
  for (const measure of Object.keys(MEASURES) as Measure[]) {
    const values = runs.flatMap((run) => run[measure] ?? []);
    if (values.length > 0) result[measure] = median(values);
  }
  return result;
}
