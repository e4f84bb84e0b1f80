// Judges one workload's history, against the rows in the database and against its model.
import { execFile } from "node:child_process";
import { promisify } from "node:util";

import { fromRoot } from "../support/index.ts";
import { accepted, type Operation, type Workload } from "./workloads/workload.ts";

/** How far apart the database's clock and this process's may be. They are on one machine. */
const CLOCK_SLACK_MS = 100;
/** The writes that can have more than one key. */
const WIDE = ["hold", "edit", "confirm", "cancel", "move", "transaction"];

export interface Violation {
  kind: "lost" | "surplus" | "not linearizable" | "deadlock" | "unexpected reply";
  detail: string;
}

export interface Evidence {
  workload: Workload;
  history: Operation[];
  storedRows: string[];
}

export async function check({ workload, history, storedRows }: Evidence): Promise<Violation[]> {
  // Only the database can say whether a write that was never answered took effect.
  const isStored = (operation: Operation): boolean =>
    workload.expectedRows([operation]).every((row) => storedRows.includes(row));
  const operations = history.filter((operation) => operation.answer ?? isStored(operation));
  const expectedRows = workload.expectedRows(operations);
  const events = [...operations, ...expiries(operations)];
  const findings: [Violation["kind"], string[]][] = [
    ["lost", without(expectedRows, storedRows)],
    // Applied twice, or applied though the caller was told that it was not.
    ["surplus", without(storedRows, expectedRows)],
    ["not linearizable", (await isLinearizable(workload.name, events)) ? [] : ["history"]],
  ];
  return findings.flatMap(([kind, subjects]) =>
    subjects.map((subject) => ({ kind, detail: `${workload.name}: ${subject}` })),
  );
}

/** Each instant at which a hold was to run out, as one more operation that must find its place. */
function expiries(operations: Operation[]): Operation[] {
  const timed = accepted(operations, "hold", "edit").filter(
    ({ request }) => request.kind === "hold" || request.ttl_seconds,
  );
  // A write on several keys that was decided in time may commit late. Until it does, a read of a key
  // that the hold does not have comes before it, and so before the expiry.
  const wide = operations.filter(
    ({ request, answer }) => WIDE.includes(request.kind) && !answer?.code,
  );
  return timed.map(({ answer, returned_ms }) => {
    const dueMs = Date.parse(`${answer?.expires_at}`) - performance.timeOrigin;
    const inFlight = wide.filter(({ called_ms }) => called_ms < dueMs + CLOCK_SLACK_MS);
    // A hold whose commit was late has run out as soon as it exists.
    const latestMs = Math.max(dueMs, returned_ms, ...inFlight.map((write) => write.returned_ms));
    return {
      request: { kind: "expire", id: answer?.id, at: answer?.expires_at },
      answer: null,
      called_ms: dueMs - CLOCK_SLACK_MS,
      returned_ms: latestMs + CLOCK_SLACK_MS,
    };
  });
}

/** What is left of `rows` when each of `others` has cancelled out one. */
function without(rows: string[], others: string[]): string[] {
  const spare = Map.groupBy(others, (row) => row);
  return rows.filter((row) => !spare.get(row)?.pop());
}

async function isLinearizable(model: string, operations: Operation[]): Promise<boolean> {
  const command = ["run", "--locked", "--quiet", "--package", "fencepost-history"];
  const checking = promisify(execFile)("cargo", command, { cwd: fromRoot("."), timeout: 600_000 });
  checking.child.stdin?.end(JSON.stringify({ model, operations }));
  return JSON.parse((await checking).stdout) as boolean;
}
