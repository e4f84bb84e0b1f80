import { percentile, sum } from "../numbers.ts";
import { type Lane, periodOf, retries } from "./lane.ts";

export interface Figures {
  /** Requests accepted or refused in a second. Those that failed do not count. */
  throughput: number;
  p50_ms: number;
  p99_ms: number;
  retries: number;
  /** Calls to Redis, Durable Objects or the lease table, for each request. */
  store_calls: number;
  failed: number;
}

export function measure(lanes: Lane[]): Figures {
  const answers = lanes.map(({ answer }) => answer);
  const latencies = answers.map((answer) => answer.end_ms - answer.start_ms);
  const decided = lanes.filter(({ outcome }) => outcome === "accepted" || outcome === "refused");
  return {
    throughput: (1000 * decided.length) / periodOf(answers).lengthMs,
    p50_ms: percentile(latencies, 50),
    p99_ms: percentile(latencies, 99),
    retries: sum(lanes.map(retries)),
    store_calls: sum(lanes.map(({ trace }) => trace?.store_calls ?? 0)) / lanes.length,
    failed: lanes.length - decided.length,
  };
}
