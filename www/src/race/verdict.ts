import { explain } from "../api/problems.ts";
import type { Strategy } from "../api/types.ts";
import { count } from "../format.ts";
import { ending, isDecided, isDeadlocked, type Lane } from "../lane.ts";
import type { Settings } from "../settings.ts";
import type { Audit } from "./audit.ts";

/** Enough for requests to overlap on a slow machine too. */
const AMPLE_WORK_MS = 300;

export interface Verdict {
  name: "held" | "broken" | "inconclusive";
  headline: string;
  /** How many requests ended in each way. Every request is in one count. */
  endings: Record<string, number>;
  /** What the headline leaves out. */
  caveat?: string;
}

export function judge(
  audit: Audit,
  lanes: Lane[],
  strategy: Strategy,
  settings: Settings,
): Verdict {
  const [name, headline] = conclude(audit, lanes);
  const groups = Array.from(Map.groupBy(lanes, ending));
  const troubles = groups.flatMap(([word, [first]]) =>
    first && !isDecided(first) ? `“${word}”: ${explain(first.answer.body)}` : [],
  );
  const warnings =
    name === "held" && !strategy.safe
      ? [`It held this time, but ${strategy.name} is not safe. ${howToBreak(lanes, settings)}`]
      : [];
  return {
    name,
    headline,
    endings: Object.fromEntries(groups.map(([word, { length }]) => [word, length])),
    caveat: [...warnings, ...troubles].join("\n") || undefined,
  };
}

function conclude(audit: Audit, lanes: Lane[]): [Verdict["name"], string] {
  const unknown = lanes.filter(({ outcome }) => outcome === "unknown");
  const deadlocked = lanes.filter(isDeadlocked);
  const share = (some: Lane[]): string => `${some.length} of ${count(lanes.length, "request")}`;
  if (!audit.holds) return ["broken", audit.headline];
  if (deadlocked.length > 0) return ["broken", `${share(deadlocked)} died in a deadlock`];
  if (unknown.length > 0) {
    return ["inconclusive", `${share(unknown)} may or may not have taken effect`];
  }
  if (!lanes.some(isDecided)) return ["inconclusive", "No request got through"];
  return ["held", audit.headline];
}

/** The one change that is most likely to show an unsafe strategy's flaw. */
function howToBreak(lanes: Lane[], settings: Settings): string {
  const { scenario, strategy, instances, work_ms, lease_ms } = settings;
  if (strategy === "mutex" && instances === 1) {
    return "It breaks on two instances, since each has a mutex of its own.";
  }
  if (strategy === "expired-lease" && lease_ms !== undefined && 2 * lease_ms > work_ms) {
    return "It breaks when the lease is much shorter than the work: clear Lease, and it will be.";
  }
  if (lanes.some((lane) => ending(lane) === "busy")) {
    return "Too few requests got a turn to collide: raise the wait limit.";
  }
  if (scenario === "class" && lanes.every(({ outcome }) => outcome === "accepted")) {
    return "Everyone fitted. It breaks when a class has too few seats: add more clients.";
  }
  const step = work_ms < AMPLE_WORK_MS ? `raise Work to ${AMPLE_WORK_MS} ms` : "add more clients";
  return `It breaks when one request loads while another has yet to commit: ${step}.`;
}
