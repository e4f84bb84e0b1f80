// The history in words: what has just happened, and what to try next.

import { type Happening, IDLE_MS, LEASE_MS, NAMES } from "./messages.ts";
import { type Standing, standingOf } from "./standing.ts";

export function advice(history: Happening[]): string {
  return `${outcome(history)} ${outlook(history)}`.trim();
}

/** What came of the last command, for as long as it is the last. */
function outcome(history: Happening[]): string {
  const latest = history.findLast(({ news }) => !["granted", "lost", "left"].includes(news.kind));
  if (!latest) return "";
  const { name, news } = latest;
  switch (news.kind) {
    case "refused":
      return `${name}'s late write was refused. The lock could not have stopped it; the fence did.`;
    case "accepted":
      return news.isLate
        ? `${name}'s lease had run out, yet the write was accepted: nobody had stamped the record since.`
        : `${name} wrote within the lease, and the write was accepted.`;
    case "rest":
      return `You were away for ${IDLE_MS / 1000} seconds, so the clients stopped calling the server.`;
    default:
      return "";
  }
}

function outlook(history: Happening[]): string {
  // The latest grant first: an earlier holder may not have heard of its loss yet.
  const clients = NAMES.map((name) => standingOf(name, history)).sort(
    (one, other) => (other.fence ?? 0) - (one.fence ?? 0),
  );
  const find = (state: Standing["state"]) => clients.find((client) => client.state === state);
  const [writer, holder, waiter] = [find("writing"), find("holding"), find("waiting")];
  const frozen = clients.findLast(({ state }) => state === "frozen");
  if (writer) return `${writer.name}'s write is on its way…`;
  if (frozen) {
    const { name } = frozen;
    const stamper = history.findLast(
      ({ news }) => news.kind === "granted" && news.fence > (frozen.fence ?? 0),
    );
    if (stamper) {
      return `${stamper.name} has stamped the record with a greater fence, but ${name} does not know. Wake ${name}.`;
    }
    return waiter
      ? `${name} has stopped renewing. The lease runs out within ${LEASE_MS / 1000} seconds of the freeze, and the queue moves on.`
      : `${name} has stopped renewing, but nobody is waiting to take over. Queue another client, or wake ${name}.`;
  }
  if (holder) return `${holder.name} holds the lock and keeps renewing it. Freeze ${holder.name}.`;
  if (waiter) return "The lock is going to the first in the queue…";
  if (find("off")) return "The clients are starting…";
  return find("leaving") ? "The lock is being released…" : "The lock is free. Queue a client.";
}
