import type { Settings } from "../settings.ts";
import { chair } from "./chair.tsx";
import { studioClass } from "./class.tsx";
import { orders } from "./orders.tsx";
import type { Scenario } from "./scenario.ts";
import { stock } from "./stock.tsx";

export const SCENARIOS: Record<Settings["scenario"], Scenario> = {
  stock,
  chair,
  class: studioClass,
  orders,
};

const SPREAD_KEYS = 10;

/** The keys that the clients take in turn. Each has at least two, so that there is a race. */
export function keysOf(settings: Settings): string[] {
  const name = settings.name || SCENARIOS[settings.scenario].defaultName;
  const length = Math.min(SPREAD_KEYS, Math.floor(settings.clients / 2));
  if (settings.keys === "hot" || length === 1) return [name];
  return Array.from({ length }, (_, index) => `${name}-${index + 1}`);
}
