import * as jobs from "./jobs.js";
import * as leases from "./leases.js";
import * as webLocks from "./web-locks.js";

/** The cases that a store must pass, by title. */
export function casesFor({ kind, options }) {
  if (kind === "navigator") return { ...webLocks.exclusive, ...webLocks.queued };
  const hasQueue = kind !== "redlock" && !options?.protocol;
  const rest = hasQueue
    ? { ...webLocks.queued, ...webLocks.unlikeChromium, ...leases.queued }
    : leases.unqueued;
  return { ...webLocks.exclusive, ...leases.exclusive, ...jobs.exclusive, ...rest };
}

/** Runs one case on new clients of a store: `kind` names a factory, and `options` is its argument. */
export async function runCase(Locks, store, title) {
  const { kind, options } = store;
  const locks = kind === "navigator" ? navigator.locks : Locks[kind](options);
  const other = ["navigator", "memory"].includes(kind) ? locks : Locks[kind](options);
  const name = `name-${crypto.randomUUID()}`;
  await casesFor(store)[title]({ locks, other, name, kind, isFenced: kind !== "redlock" });
}
