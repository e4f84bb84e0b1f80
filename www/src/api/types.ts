// The parts of the HTTP API that the lab reads. /openapi.json describes all of it.

export type Database = "d1" | "postgres" | "mysql";

export interface Strategy {
  name: string;
  safe: boolean;
  summary: string;
  /** In any deployment, beyond D1 and Durable Objects: "Redis", say, or "nothing". */
  needs: string;
  /** Those it can run on in this deployment. */
  databases: Database[];
  /** Why there are none. */
  reason: string | null;
}

export interface Catalogue {
  items: Strategy[];
  sandboxes: boolean;
  instances: number;
}

export interface SandboxSettings {
  strategy: string;
  database: Database;
  work_ms?: number;
  lease_ms?: number | undefined;
  wait_ms?: number;
  instances?: number;
}

export const STEPS = ["wait", "load", "work", "commit", "release"] as const;
export type Step = (typeof STEPS)[number];

export interface Span {
  name: Step;
  start_ms: number;
  end_ms: number;
}

export interface Trace {
  instance: string;
  attempts: number;
  spans: Span[];
  store_calls: number;
  database_calls: number;
  batch_size: number;
  values: { key: string; name: string; read: string; written: string | null }[];
}

export interface Call {
  method: "GET" | "PUT" | "POST";
  path: string;
  body?: object;
}

/** What a reply has if it is an error. */
export interface Problem {
  code?: string;
  detail?: string;
}

/** One line of a volley's reply: how the call at `index` ended. */
export interface Answer {
  index: number;
  status: number;
  start_ms: number;
  end_ms: number;
  body: Problem & { version?: number; trace?: Trace };
}

export interface Stock {
  on_hand: number;
  version: number;
}

export interface Reservation {
  start: string;
  end: string;
  seats: number;
  customer: string;
}

export interface Account {
  balance: string;
  holdings: { symbol: string; quantity: string }[];
}
