// The controls' values: as typed (a draft, which the URL mirrors), and as checked.

import type { Catalogue, Database, Strategy } from "./api/types.ts";
import { sentence, whole } from "./format.ts";

const DEFAULTS = {
  scenario: "stock",
  strategy: "none",
  database: "d1",
  clients: "30",
  stock: "20",
  work_ms: "40",
  lease_ms: "",
  wait_ms: "10000",
  instances: "2",
  keys: "hot",
  name: "",
};

/** What the controls and their messages call each field. */
export const LABELS: Record<Field, string> = {
  scenario: "Scenario",
  strategy: "Strategy",
  database: "Database",
  clients: "Clients",
  stock: "Units in stock",
  work_ms: "Work (ms)",
  lease_ms: "Lease (ms)",
  wait_ms: "Wait limit (ms)",
  instances: "Instances",
  keys: "Keys",
  name: "Name",
};

const SCENARIO_NAMES = ["stock", "chair", "class", "orders"] as const;
/** The API takes 200 characters, and spread keys end in a number. */
const LONGEST_NAME = 190;

export type Draft = typeof DEFAULTS;
export type Field = keyof Draft;
export type Problems = Partial<Record<Field, string>>;

export interface Settings {
  scenario: (typeof SCENARIO_NAMES)[number];
  strategy: string;
  /** One that the strategy can run on, whatever the draft prefers. */
  database: Database;
  clients: number;
  stock: number;
  work_ms: number;
  /** The strategy's own, if undefined. */
  lease_ms: number | undefined;
  wait_ms: number;
  instances: number;
  keys: "hot" | "spread";
  /** What is contended for. The scenario's own name for it, if empty. */
  name: string;
}

export const DATABASES: Record<Database, string> = {
  d1: "D1",
  postgres: "PostgreSQL",
  mysql: "MySQL",
};

const FIELDS = Object.keys(DEFAULTS) as Field[];

export function fromQuery(query: string): Draft {
  const parameters = new URLSearchParams(query);
  const draft = { ...DEFAULTS };
  for (const field of FIELDS) {
    const value = parameters.get(field)?.trim();
    if (value) draft[field] = field === "name" ? value : value.toLowerCase();
  }
  return draft;
}

export function toDraft(settings: Settings): Draft {
  return Object.fromEntries(FIELDS.map((field) => [field, String(settings[field] ?? "")])) as Draft;
}

export function toQuery(draft: Draft): string {
  const isShown = (field: Field): boolean =>
    field === "scenario" || field === "strategy" || draft[field] !== DEFAULTS[field];
  return `?${new URLSearchParams(FIELDS.filter(isShown).map((field) => [field, draft[field]]))}`;
}

/** The preferred database if the strategy can run on it, or else one that it can. */
export function databaseFor(strategy: Strategy | undefined, preferred: Database): Database {
  // MySQL before PostgreSQL, which takes a second to find each of share-lock's deadlocks.
  const choices: Database[] = [preferred, "d1", "mysql", "postgres"];
  return choices.find((database) => strategy?.databases.includes(database)) ?? preferred;
}

export function whyUnavailable(strategy: Strategy): string | undefined {
  return strategy.reason === null ? undefined : sentence(strategy.reason);
}

/** The settings are meaningful only in the fields that have no problem. */
export function check(
  draft: Draft,
  catalogue: Catalogue | undefined,
): { settings: Settings; problems: Problems } {
  const problems: Problems = {};
  const choice = <Value extends string>(field: Field, choices: readonly Value[]): Value => {
    if (choices.includes(draft[field] as Value)) return draft[field] as Value;
    problems[field] = `“${draft[field]}” is not one of ${choices.join(", ")}.`;
    return DEFAULTS[field] as Value;
  };
  const integer = (field: Field, least: number, most: number): number => {
    const text = draft[field].normalize("NFKC").trim();
    const isWhole = /^(\d+|\d{1,3}([, ]\d{3})+)$/.test(text);
    const value = Number(text.replace(/[, ]/g, ""));
    if (isWhole && value >= least && value <= most) return value;
    problems[field] = `“${text}” is not a whole number from ${least} to ${whole(most)}.`;
    return Number(DEFAULTS[field]);
  };
  const scenario = choice("scenario", SCENARIO_NAMES);
  const strategies = catalogue?.items ?? [];
  const strategy = choice(
    "strategy",
    catalogue ? strategies.map(({ name }) => name) : [draft.strategy],
  );
  const name = draft.name.trim();
  if (name === "." || name === "..") {
    problems.name = `“${name}” cannot be a name, because a URL cannot carry it.`;
  } else if (Array.from(name).length > LONGEST_NAME) {
    problems.name = `It is longer than ${LONGEST_NAME} characters.`;
  }
  const settings: Settings = {
    scenario,
    strategy,
    database: databaseFor(
      strategies.find((known) => known.name === strategy),
      choice("database", Object.keys(DATABASES) as Database[]),
    ),
    clients: integer("clients", 2, 500),
    stock: scenario === "stock" ? integer("stock", 1, 500) : Number(DEFAULTS.stock),
    work_ms: integer("work_ms", 0, 1000),
    lease_ms: draft.lease_ms.trim() ? integer("lease_ms", 10, 120_000) : undefined,
    wait_ms: integer("wait_ms", 0, 120_000),
    instances: Math.min(Number(choice("instances", ["1", "2"])), catalogue?.instances ?? 2),
    keys: choice("keys", ["hot", "spread"]),
    name,
  };
  return { settings, problems };
}
