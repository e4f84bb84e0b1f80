import type { Answer, Call, Span, Step, Trace } from "./api/types.ts";

/** Accepted and refused are decisions. A failed request wrote nothing; an unknown one may have. */
export type Outcome = "accepted" | "refused" | "failed" | "unknown";

/** One client's request, and what became of it. */
export interface Lane {
  /** The client's number, from 1. */
  client: number;
  key: string;
  call: Call;
  answer: Answer;
  outcome: Outcome;
  trace: Trace | undefined;
  spans: Span[];
  read: string | undefined;
  written: string | undefined;
}

const WORDS: Record<string, string> = {
  deadlock: "deadlocked",
  insufficient_stock: "sold out",
  insufficient_funds: "no funds",
  slot_taken: "no room",
};

export function toLane(key: string, call: Call, answer: Answer): Lane {
  const { trace } = answer.body;
  const [value] = trace?.values ?? [];
  const outcome = outcomeOf(answer);
  const written = outcome === "accepted" ? (value?.written ?? undefined) : undefined;
  const spans = trace?.spans ?? [];
  return {
    client: answer.index + 1,
    key,
    call,
    answer,
    outcome,
    trace,
    spans,
    read: value?.read,
    written,
  };
}

function outcomeOf({ status, body }: Answer): Outcome {
  if (status < 300) return "accepted";
  if (status === 409) return "refused";
  return status === 500 || body.code === "outcome_unknown" ? "unknown" : "failed";
}

/** How it ended, in a word or two. */
export function ending({ outcome, answer }: Lane): string {
  const { code } = answer.body;
  return code && outcome !== "unknown" ? (WORDS[code] ?? code.replaceAll("_", " ")) : outcome;
}

/** The step as its last attempt took it. */
export function last(lane: Lane, step: Step): Span | undefined {
  return lane.spans.findLast(({ name }) => name === step);
}

export function isDecided({ outcome }: Lane): boolean {
  return outcome === "accepted" || outcome === "refused";
}

export function isDeadlocked(lane: Lane): boolean {
  return lane.answer.body.code === "deadlock";
}

export function retries(lane: Lane): number {
  return Math.max(0, (lane.trace?.attempts ?? 0) - 1);
}

/** In the order of their decisions, so that a queue shows as a staircase. */
export function inOrder(lanes: Lane[]): Lane[] {
  const decidedMs = (lane: Lane): number =>
    (last(lane, "commit") ?? last(lane, "work") ?? last(lane, "load") ?? lane.answer).end_ms;
  // Those of one batch share their commit, and do their work in turn.
  const workedMs = (lane: Lane): number => last(lane, "work")?.end_ms ?? 0;
  return lanes.toSorted(
    (a, b) => decidedMs(a) - decidedMs(b) || workedMs(a) - workedMs(b) || a.client - b.client,
  );
}

export interface Period {
  startMs: number;
  lengthMs: number;
}

export function periodOf(parts: { start_ms: number; end_ms: number }[]): Period {
  const startMs = Math.min(...parts.map((part) => part.start_ms));
  const endMs = Math.max(...parts.map((part) => part.end_ms));
  return { startMs, lengthMs: Math.max(1, endMs - startMs) };
}
