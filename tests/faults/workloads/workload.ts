import type { Api } from "../../support/index.ts";

/** The members of a reply's body that the run itself reads. The models see all of it. */
export interface Answer {
  id?: string;
  code?: string;
  step?: number;
  expires_at?: string | null;
  version?: number | null;
  on_hand?: number;
  lines?: { sku: string; quantity: number }[];
  results?: Answer[];
  idempotency_key?: string;
}

/** What a call asks for, in the terms of its model in tests/history. */
export interface Request {
  kind: string;
  steps?: Request[];
  [argument: string]: unknown;
}

export interface Call {
  request: Request;
  method: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  path: string;
  body?: object;
  /** Sent with no idempotency key, which alone lets `redis-lua` count it down in Redis. */
  isKeyless?: boolean;
}

/** A call that can also be a step of a transaction. */
export interface Write extends Call {
  /** Its `operationId`, and its path parameter. */
  step: { op: string; id?: string; sku?: string };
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

export function transaction(...writes: Write[]): Call {
  return {
    request: { kind: "transaction", steps: writes.map(({ request }) => request) },
    method: "POST",
    path: "/v1/transactions",
    body: { steps: writes.map(({ step, body }) => ({ ...step, ...body })) },
  };
}

/** The operations of these kinds that were not refused, whether alone or as steps. */
export function accepted(history: Operation[], ...kinds: string[]): Operation[] {
  return history
    .filter(({ answer }) => !answer?.code)
    .flatMap(stepsOf)
    .filter(({ request }) => kinds.includes(request.kind));
}

function stepsOf(operation: Operation): Operation[] {
  const results = operation.answer?.results ?? [];
  const step = (request: Request, index: number): Operation => ({
    ...operation,
    request,
    answer: results[index] ?? null,
  });
  return operation.request.steps?.map(step) ?? [operation];
}

export function idsOf(operations: Operation[]): string[] {
  return operations.map(({ answer }) => `${answer?.id}`);
}
