// Two SKUs that keep running out, and holds that need both and soon expire.
import { randomInt, randomUUID } from "node:crypto";

import { oneIn, oneOf } from "../chance.ts";
import { accepted, type Call, idsOf, type Workload } from "./workload.ts";

const SKUS = ["tea", "cups"];

interface Movement {
  delta: number;
  reference: string | null;
  hold: string | null;
}

function adjust(sku: string, delta: number): Call {
  const reference = randomUUID();
  return {
    request: { kind: "adjust", sku, delta, reference },
    method: "POST",
    path: `/v1/stock/${sku}/${delta > 0 ? "increase" : "decrease"}`,
    body: { quantity: Math.abs(delta), reference },
    isKeyless: delta < 0 && oneIn(2),
  };
}

function hold(): Call {
  const body = { lines: SKUS.map((sku) => ({ sku, quantity: 1 })), ttl_seconds: randomInt(1, 3) };
  return { request: { kind: "hold" }, method: "POST", path: "/v1/holds", body };
}

function useHold(id: string): Call {
  if (oneIn(4))
    return { request: { kind: "read_hold", id }, method: "GET", path: `/v1/holds/${id}` };
  const kind = oneOf(["confirm", "cancel"]);
  return { request: { kind, id }, method: "POST", path: `/v1/holds/${id}/${kind}` };
}

export const stock: Workload = {
  name: "stock",
  setup: SKUS.map((sku) => ({ ...adjust(sku, 5), method: "PUT", path: `/v1/stock/${sku}` })),
  probes: Object.fromEntries(SKUS.map((sku) => [sku, () => adjust(sku, 1)])),
  reads: SKUS.map((sku) => ({
    request: { kind: "read", sku },
    method: "GET",
    path: `/v1/stock/${sku}`,
  })),

  nextWrite(history) {
    const recentHolds = idsOf(accepted(history, "hold")).slice(-2);
    if (oneIn(5)) return hold();
    if (oneIn(4) && recentHolds.length > 0) return useHold(oneOf(recentHolds));
    return adjust(oneOf(SKUS), oneIn(3) ? randomInt(1, 6) : -randomInt(1, 4));
  },

  expectedRows(history) {
    const adjustments = accepted(history, "adjust").map(({ request }) => request);
    const confirmed = new Set(idsOf(accepted(history, "confirm")));
    return [
      ...adjustments.map(({ sku, delta, reference }) => `${sku} ${delta} ${reference}`),
      ...[...confirmed].flatMap((id) => SKUS.map((sku) => `${sku} -1 ${id}`)),
    ];
  },

  async storedRows(api) {
    const rows = [];
    for (const sku of SKUS) {
      const movements = await api.listAll<Movement>(`/v1/stock/${sku}/movements`);
      rows.push(...movements.map((row) => `${sku} ${row.delta} ${row.reference ?? row.hold}`));
    }
    return rows;
  },
};
