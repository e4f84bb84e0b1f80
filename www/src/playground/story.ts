// What the clients' reports add up to.

import { LEASE_MS } from "./messages.ts";
import { type Happening, type Name, NAMES } from "./session.ts";

export interface Standing {
  name: Name;
  state: "idle" | "waiting" | "holding" | "frozen" | "lost";
  fence?: number;
}

export function standings(history: Happening[]): Standing[] {
  return NAMES.map((name) =>
    history.filter((happening) => happening.name === name).reduce(advance, { name, state: "idle" }),
  );
}

function advance(standing: Standing, { name, report }: Happening): Standing {
  switch (report.kind) {
    case "waiting":
      return { name, state: "waiting" };
    case "granted":
      return { name, state: "holding", fence: report.fence };
    case "frozen":
      return { ...standing, state: "frozen" };
    case "wrote":
      return standing.state === "frozen" ? { ...standing, state: "holding" } : standing;
    case "lost":
    case "refused":
      return { ...standing, state: "lost" };
    case "released":
      return { name, state: "idle" };
    default:
      return standing;
  }
}

/** Says where things stand, and what to try next. */
export function advice(history: Happening[]): string {
  const clients = standings(history);
  const holder = clients.find(({ state }) => state === "holding");
  const frozen = clients.find(({ state }) => state === "frozen");
  const latest = history.findLast(({ report }) => report.kind !== "lost");
  if (latest?.report.kind === "refused") {
    return `${latest.name}'s late write was refused. The lock could not have stopped it; the fence did.`;
  }
  if (frozen && holder) {
    return `${holder.name} has the lock and a greater fence, but ${frozen.name} does not know. Wake ${frozen.name}.`;
  }
  if (frozen) {
    return `${frozen.name} has stopped renewing. The lease runs out within ${LEASE_MS / 1000} seconds of the freeze.`;
  }
  if (holder) return `${holder.name} holds the lock and keeps renewing it. Freeze ${holder.name}.`;
  const isIdle = history.length > 0 && clients.every(({ state }) => state !== "waiting");
  return isIdle
    ? "The lock is free. Have someone join the queue."
    : "The clients are asking for the lock…";
}
