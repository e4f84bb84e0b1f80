import type { Strategy } from "../api/types.ts";
import { count, sentence } from "../format.ts";
import type { Audit } from "../scenarios/scenario.ts";
import type { Lane } from "./lane.ts";

export interface Verdict {
  name: "held" | "broken" | "inconclusive";
  headline: string;
  /** What the headline leaves out. */
  caveat?: string;
}

export function isDeadlocked(lane: Lane): boolean {
  return lane.answer.body.code === "deadlock";
}

export function judge(audit: Audit, lanes: Lane[], strategy: Strategy): Verdict {
  const unknown = lanes.filter(({ outcome }) => outcome === "unknown");
  const failed = lanes.filter(({ outcome }) => outcome === "failed");
  const deadlocked = lanes.filter(isDeadlocked);
  const share = (some: Lane[]): string => `${some.length} of ${count(lanes.length, "request")}`;
  const cause = ([first]: Lane[]): string =>
    sentence(first?.answer.body.detail ?? "no cause was given");

  if (deadlocked.length > 0) {
    const headline = `${share(deadlocked)} died in a deadlock`;
    return { name: "broken", headline, caveat: cause(deadlocked) };
  }
  // The checks count on knowing which requests took effect.
  if (unknown.length > 0) {
    const headline = `${share(unknown)} may or may not have taken effect`;
    return { name: "inconclusive", headline, caveat: cause(unknown) };
  }
  const caveat = failed.length > 0 ? `${share(failed)} failed. ${cause(failed)}` : undefined;
  if (audit.checks.some((check) => !check.holds)) {
    return { name: "broken", headline: audit.headline, caveat };
  }
  if (failed.length === lanes.length) {
    return { name: "inconclusive", headline: "No request got through", caveat };
  }
  if (!strategy.safe) {
    const warning = `It held this time, but ${strategy.name} is not safe. Try more clients, more work, two instances or a shorter lease.`;
    return { name: "held", headline: audit.headline, caveat: `${warning} ${caveat ?? ""}`.trim() };
  }
  return { name: "held", headline: audit.headline, caveat };
}
