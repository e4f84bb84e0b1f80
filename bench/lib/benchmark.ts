import type { Measure, Row } from "./rounds.ts";

/** The subjects of one comparison. */
export interface Table {
  title: string;
  rows: Row[];
  /** The measures that the chart shows. */
  charted?: Measure[];
}

/** A figure, and the bound that it should keep. */
export type Target = { name: string; value: number } & ({ atLeast: number } | { atMost: number });

export interface Findings {
  tables: Table[];
  targets: Target[];
}

interface Stoppable {
  stop(): Promise<unknown>;
}

/** Has something that was started stopped at the end of the benchmark. */
export type Keep = <T extends Stoppable>(started: T) => T;

/** Runs a benchmark, and then stops all that it started, last first. */
export async function perform<T>(benchmark: (keep: Keep) => Promise<T>): Promise<T> {
  const started: Stoppable[] = [];
  try {
    return await benchmark((thing) => {
      started.unshift(thing);
      return thing;
    });
  } finally {
    for (const thing of started) await thing.stop();
  }
}

export function figure(table: Table | undefined, name: string, measure: Measure): number {
  const value = table?.rows.find((row) => row.name === name)?.median[measure];
  if (value === undefined) throw new Error(`${measure} was not measured for ${name}`);
  return value;
}

export function isMet(target: Target): boolean {
  return "atLeast" in target ? target.value >= target.atLeast : target.value <= target.atMost;
}
