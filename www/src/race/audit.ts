import type { Lane } from "../lane.ts";
import { SCENARIOS } from "../scenarios/index.ts";
import type { Finding } from "../scenarios/scenario.ts";
import type { Settings } from "../settings.ts";

export interface KeyAudit extends Finding {
  key: string;
  /** The API's reply, on which the checks rest. */
  state: unknown;
  holds: boolean;
}

export interface Audit {
  headline: string;
  holds: boolean;
  keys: KeyAudit[];
}

/** Judges each key by itself: in a total, one key's surplus would hide another's shortage. */
export function audit(states: Map<string, unknown>, lanes: Lane[], settings: Settings): Audit {
  const scenario = SCENARIOS[settings.scenario];
  const keys = Array.from(states, ([key, state]) => {
    const own = lanes.filter((lane) => lane.key === key);
    const finding = scenario.audit(state, own, settings);
    const holds = finding.checks.every((check) => check.holds);
    const isInDoubt = holds && own.some(({ outcome }) => outcome === "unknown");
    const headline = isInDoubt ? "No rule is broken, as far as is known" : finding.headline;
    return { ...finding, headline, key, state, holds };
  });
  return { headline: sumUp(keys, scenario.plural), holds: keys.every(({ holds }) => holds), keys };
}

function sumUp(keys: KeyAudit[], plural: string): string {
  const [first, ...others] = keys;
  if (first && others.length === 0) return first.headline;
  const wrong = keys.filter(({ holds }) => !holds).length;
  const all = keys.length === 2 ? "Both" : `All ${keys.length}`;
  if (wrong === 0) return `${all} ${plural} came out right`;
  return `${wrong < keys.length ? `${wrong} of ${keys.length}` : all} ${plural} came out wrong`;
}
