import type { Api } from "../../support/index.ts";

/** The members of a reply's body that the run itself reads. The models see all of it. */
export interface Answer {
  id?: string;
  code?: string;
  expires_at?: string | null;
  idempotency_key?: string;
}

/** What a call asks for, in the terms of its model in tests/history. */
export interface Request {
  kind: string;
  [argument: string]: unknown;
}

export interface Call {
  request: Request;
  method: "GET" | "POST" | "PUT";
  path: string;
  body?: object;
  /** Sent with no idempotency key, which alone lets `redis-lua` count it down in Redis. */
  isKeyless?: boolean;
}

/** A call, from its first send to its last answer. */
export interface Operation {
  request: Request;
  /** Null if none came, and there was no key to ask again with. */
  answer: Answer | null;
  called_ms: number;
  returned_ms: number;
}

export interface Workload {
  /** The name of its model. */
  name: string;
  setup: Call[];
  /** For each of its keys, a write that needs that key and no other. */
  probes: Record<string, () => Call>;
  /** Reads that together show its whole state. */
  reads: Call[];
  nextWrite(history: Operation[]): Call;
  /** The rows that these operations should have left in the database, as text. */
  expectedRows(history: Operation[]): string[];
  storedRows(api: Api): Promise<string[]>;
}

/** The operations of these kinds that were not refused. */
export function accepted(history: Operation[], ...kinds: string[]): Operation[] {
  return history.filter(({ request, answer }) => kinds.includes(request.kind) && !answer?.code);
}

export function idsOf(operations: Operation[]): string[] {
  return operations.map(({ answer }) => `${answer?.id}`);
}
