// The flags that narrow or change the throughput benchmarks, as in `--database d1 --shape hot,cart`.
import type { DatabaseKind } from "./databases.ts";
import { type Shape, SHAPES } from "./shapes.ts";

export interface Choices {
  databases?: DatabaseKind[];
  strategies?: string[];
  shapes?: Shape[];
  only?: "ours" | "rival";
  lanes?: number[];
  clients?: number;
  seconds?: number;
  rounds?: number;
}

const TEXT = { type: "string" } as const;

export const FLAGS = {
  database: TEXT,
  strategy: TEXT,
  shape: TEXT,
  only: TEXT,
  lanes: TEXT,
  clients: TEXT,
  seconds: TEXT,
  rounds: TEXT,
};

type Flag = keyof typeof FLAGS;

export function readChoices(flags: Partial<Record<Flag, string>>): Choices {
  const list = (flag: Flag) => flags[flag]?.split(",").map((text) => text.trim());
  const among = <T extends string>(flag: Flag, known: readonly T[]) =>
    list(flag)?.map((text) => {
      if (known.includes(text as T)) return text as T;
      throw new Error(`--${flag} takes ${known.join(", ")}, and not "${text}"`);
    });
  const count = (flag: Flag, text: string): number => {
    if (/^[1-9]\d*$/.test(text)) return Number(text);
    throw new Error(`--${flag} takes a whole number from 1, and not "${text}"`);
  };
  const one = (flag: Flag) => (flags[flag] === undefined ? undefined : count(flag, flags[flag]));
  return {
    databases: among("database", ["d1", "postgres", "mysql"]),
    strategies: list("strategy"),
    shapes: among("shape", Object.keys(SHAPES) as Shape[]),
    only: among("only", ["ours", "rival"] as const)?.[0],
    lanes: list("lanes")?.map((text) => count("lanes", text)),
    clients: one("clients"),
    seconds: one("seconds"),
    rounds: one("rounds"),
  };
}
