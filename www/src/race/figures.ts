import { duration, rounded, whole } from "../format.ts";
import { isDecided, type Lane, periodOf, retries } from "../lane.ts";
import { percentile, sum } from "../numbers.ts";

export interface Figures {
  /** Requests accepted or refused in a second. Those that failed do not count. */
  throughput: number;
  /** A request that failed was never served, so it counts as infinitely slow. */
  p50_ms: number;
  p99_ms: number;
  retries: number;
  /** Calls to Redis, Durable Objects or the lease table, for each request. */
  store_calls: number;
  failed: number;
}

export interface Metric {
  name: keyof Figures;
  label: string;
  meaning: string;
  format(value: number): string;
}

export const THROUGHPUT: Metric = {
  name: "throughput",
  label: "Throughput",
  meaning: "Requests accepted or refused in a second. More is better.",
  format: (value) => `${rounded(value)}/s`,
};

export const METRICS: Metric[] = [
  THROUGHPUT,
  {
    name: "p50_ms",
    label: "p50",
    meaning: "Half of the requests were served within this time.",
    format: latency,
  },
  {
    name: "p99_ms",
    label: "p99",
    meaning: "99 in 100 requests were served within this time.",
    format: latency,
  },
  {
    name: "retries",
    label: "Retries",
    meaning: "How often a request had to load and decide again.",
    format: whole,
  },
  {
    name: "store_calls",
    label: "Store calls",
    meaning: "Calls to Redis, Durable Objects or the lease table, for each request.",
    format: rounded,
  },
];

function latency(ms: number): string {
  return ms === Infinity ? "failed" : duration(ms);
}

export function measure(lanes: Lane[]): Figures {
  const answers = lanes.map(({ answer }) => answer);
  const latencies = lanes.map((lane) =>
    isDecided(lane) ? lane.answer.end_ms - lane.answer.start_ms : Infinity,
  );
  const decided = lanes.filter(isDecided);
  return {
    throughput: (1000 * decided.length) / periodOf(answers).lengthMs,
    p50_ms: percentile(latencies, 50),
    p99_ms: percentile(latencies, 99),
    retries: sum(lanes.map(retries)),
    store_calls: sum(lanes.map(({ trace }) => trace?.store_calls ?? 0)) / lanes.length,
    failed: lanes.length - decided.length,
  };
}
