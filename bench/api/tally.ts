// The invariant of a run: the database holds what the replies acknowledged, and nothing else.
import type { Write } from "./shapes.ts";

/** The units of a SKU, as a database has them. */
export interface Level {
  sku: string;
  onHand: number;
  sold: number;
  held: number;
}

/** The codes with which the API promises that nothing was written. */
const UNWRITTEN = ["busy", "unavailable", "deadlock"];
const COLUMNS = { sale: "sold", hold: "held" } as const;

export class Tally {
  /** By column and SKU. A write in doubt raises only the most. */
  readonly #bounds = new Map<string, { least: number; most: number }>();

  /** Counts a write by its reply, and throws on one that a well-stocked shop should never give. */
  record(write: Write, { status, code }: { status: number; code?: string | undefined }): void {
    if (status < 300) this.#add(write, 1, 1);
    else if (code === "outcome_unknown") this.#add(write, 0, 1);
    else if (!UNWRITTEN.includes(code ?? "")) throw new Error(`a write got ${status} ${code}`);
  }

  /** Counts the acknowledged end of a hold that was recorded. */
  end({ skus }: Write, ending: "confirm" | "cancel"): void {
    this.#add({ kind: "hold", skus }, -1, -1);
    if (ending === "confirm") this.#add({ kind: "sale", skus }, 1, 1);
  }

  /** Throws unless each SKU has sold and holds what was counted for it. */
  check(levels: Level[]): void {
    const unseen = new Set(this.#bounds.keys());
    for (const level of levels) {
      for (const column of Object.values(COLUMNS)) {
        const name = `${column} of ${level.sku}`;
        const { least, most } = this.#bounds.get(name) ?? { least: 0, most: 0 };
        unseen.delete(name);
        if (level[column] >= least && level[column] <= most) continue;
        const said = least === most ? least : `${least} to ${most}`;
        throw new Error(`the database has ${level[column]} ${name}, but the replies say ${said}`);
      }
    }
    for (const name of unseen) throw new Error(`the database has no row for what was ${name}`);
  }

  #add({ kind, skus }: Write, least: number, most: number): void {
    for (const sku of skus) {
      const name = `${COLUMNS[kind]} of ${sku}`;
      const bounds = this.#bounds.get(name) ?? { least: 0, most: 0 };
      this.#bounds.set(name, { least: bounds.least + least, most: bounds.most + most });
    }
  }
}
