// `once` and `lead`: the user's callback, between the two halves that the core has of each.

import { expect, readFields, readMs, readName, readTerms } from "./arguments.js";
import { type Backend, whenGranted } from "./granting.js";
import { runUnder } from "./lock.js";
import type { Lock, Run } from "./types.js";
import type { GrantHandle } from "./wasm.js";

const JOB_OPTIONS = ["signal", "leaseMs", "maxHoldMs", "label"];

export async function once<T>(
  backend: Backend,
  name: unknown,
  options: unknown,
  callback: (lock: Lock) => T,
): Promise<Run<Awaited<T>>> {
  const known = [...JOB_OPTIONS, "keepMs", "waitMs"];
  const { keepMs: keep, waitMs = 0, ...rest } = readFields(options, known);
  const keepMs = readMs("keepMs", keep);
  expect("the callback", callback, "function");
  const run = async (grant: GrantHandle | null): Promise<Run<Awaited<T>>> => {
    if (!grant) return { ran: false };
    const beforeRelease = (): Promise<void> => grant.markDone(keepMs);
    return { ran: true, value: await runUnder(grant, callback, { beforeRelease }) };
  };
  const terms = { ...readTerms({ ...rest, waitMs }), keepMs };
  return await whenGranted(backend, [readName(name)], terms, run);
}

export async function lead<T>(
  backend: Backend,
  name: unknown,
  options: unknown,
  callback: (lock: Lock) => T,
): Promise<Awaited<T> | undefined> {
  const terms = { ...readTerms(readFields(options, JOB_OPTIONS)), stands: true };
  const [names, stop] = [[readName(name)], terms.signal];
  expect("the callback", callback, "function");
  for (;;) {
    let wasLost = false;
    const hooks = { stop, onLoss: () => (wasLost = true) };
    try {
      return await whenGranted(backend, names, terms, (grant) =>
        runUnder(grant as GrantHandle, callback, hooks),
      );
    } catch (thrown) {
      const causes = [thrown, (thrown as Error | undefined)?.cause];
      if (stop?.aborted && causes.includes(stop.reason)) return undefined;
      // A `lost` from some other lock, inside the callback, is the callback's own failure.
      if (!wasLost) throw thrown;
    }
  }
}
