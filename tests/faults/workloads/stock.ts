// SKUs that keep running out, one of which is deleted and made again, and holds that span them, are
// edited and soon expire.
import { randomInt, randomUUID } from "node:crypto";

import { oneIn, oneOf } from "../chance.ts";
import {
  accepted,
  type Call,
  idsOf,
  type Operation,
  transaction,
  type Workload,
  type Write,
} from "./workload.ts";

/** In the order that the model gives a hold's lines. */
const SKUS = ["cups", "pots", "tea"];
const DELETED = "pots";

type Lines = Record<string, number>;

interface Movement {
  delta: number;
  reason: string;
  reference: string | null;
  hold: string | null;
}

function set(sku: string): Write {
  const body = { quantity: randomInt(3, 9), reference: randomUUID() };
  const [path, step] = [`/v1/stock/${sku}`, { op: "setStock", sku }];
  return { request: { kind: "set", sku, ...body }, method: "PUT", path, body, step };
}

function remove(sku: string): Write {
  const [path, step] = [`/v1/stock/${sku}`, { op: "deleteStock", sku }];
  return { request: { kind: "delete", sku }, method: "DELETE", path, step };
}

function adjust(sku: string, delta = oneIn(2) ? randomInt(1, 6) : -randomInt(1, 4)): Write {
  const [verb, reference] = [delta > 0 ? "increase" : "decrease", randomUUID()];
  return {
    request: { kind: "adjust", sku, delta, reference },
    method: "POST",
    path: `/v1/stock/${sku}/${verb}`,
    body: { quantity: Math.abs(delta), reference },
    step: { op: `${verb}Stock`, sku },
    isKeyless: delta < 0 && oneIn(2),
  };
}

/** Seldom with the SKU that is deleted, or it would always be in use. */
function anyLines(): Lines {
  const skus = oneIn(6) ? SKUS : oneOf([["cups"], ["tea"], ["cups", "tea"]]);
  return Object.fromEntries(skus.map((sku) => [sku, randomInt(1, 3)]));
}

const listed = (lines: Lines): object[] =>
  Object.entries(lines).map(([sku, quantity]) => ({ sku, quantity }));

function hold(): Write {
  const [lines, step] = [anyLines(), { op: "createHold" }];
  const body = { lines: listed(lines), ttl_seconds: randomInt(1, 3) };
  return { request: { kind: "hold", lines }, method: "POST", path: "/v1/holds", body, step };
}

function edit(id: string): Write {
  const lines = oneIn(4) ? undefined : anyLines();
  const terms = {
    ttl_seconds: !lines || oneIn(3) ? 1 : undefined,
    if_version: oneIn(4) ? randomInt(1, 3) : undefined,
  };
  return {
    request: { kind: "edit", id, lines, ...terms },
    method: "PATCH",
    path: `/v1/holds/${id}`,
    body: { lines: lines && listed(lines), ...terms },
    step: { op: "updateHold", id },
  };
}

function end(id: string, kind: "confirm" | "cancel", body?: { if_available: boolean }): Write {
  const [path, step] = [`/v1/holds/${id}/${kind}`, { op: `${kind}Hold`, id }];
  return { request: { kind, id, ...body }, method: "POST", path, body, step };
}

function useHold(id: string): Call {
  return oneOf<Call>([
    { request: { kind: "read_hold", id }, method: "GET", path: `/v1/holds/${id}` },
    edit(id),
    edit(id),
    end(id, oneOf(["confirm", "cancel"])),
    end(id, "confirm"),
    transaction(edit(id), end(id, "confirm"), adjust(oneOf(SKUS))),
    transaction(end(id, "cancel"), hold()),
  ]);
}

/** Holds that nobody is known to have ended, and so may well have expired. */
function abandoned(history: Operation[]): string[] {
  const ended = new Set(idsOf(accepted(history, "confirm", "cancel")));
  return idsOf(accepted(history, "hold")).filter((id) => !ended.has(id));
}

export const stock: Workload = {
  name: "stock",
  setup: SKUS.map(set),
  probes: Object.fromEntries(SKUS.map((sku) => [sku, () => adjust(sku, 1)])),
  reads: SKUS.map((sku) => ({
    request: { kind: "read", sku },
    method: "GET",
    path: `/v1/stock/${sku}`,
  })),

  nextWrite(history) {
    const recentHolds = idsOf(accepted(history, "hold")).slice(-2);
    const oldHolds = abandoned(history).slice(-6, -1);
    if (oneIn(5)) return hold();
    if (oneIn(3) && recentHolds.length > 0) return useHold(oneOf(recentHolds));
    if (oneIn(8) && oldHolds.length > 0)
      return end(oneOf(oldHolds), "confirm", { if_available: true });
    if (oneIn(4))
      return oneOf([set(DELETED), remove(DELETED), transaction(remove(DELETED), set(DELETED))]);
    if (oneIn(4)) return transaction(adjust(oneOf(SKUS)), adjust(oneOf(SKUS)));
    return adjust(oneOf(SKUS));
  },

  expectedRows(history) {
    const requests = (kind: string) => accepted(history, kind).map(({ request }) => request);
    const answers = (kind: string) => accepted(history, kind).map(({ answer }) => answer);
    const confirmed = new Map(answers("confirm").map((hold) => [hold?.id, hold?.lines ?? []]));
    return [
      ...requests("set").map(({ sku, reference }) => `${sku} set ${reference}`),
      ...requests("adjust").map(({ sku, delta, reference }) => `${sku} ${delta} ${reference}`),
      ...answers("delete").map((last) => `${DELETED} ${-Number(last?.on_hand)} null`),
      ...[...confirmed].flatMap(([id, lines]) =>
        lines.map((it) => `${it.sku} ${-it.quantity} ${id}`),
      ),
    ];
  },

  async storedRows(api) {
    const rows = [];
    for (const sku of SKUS) {
      const movements = await api.listAll<Movement>(`/v1/stock/${sku}/movements`);
      for (const { reason, delta, reference, hold } of movements) {
        rows.push(`${sku} ${reason === "set" ? reason : delta} ${reference ?? hold}`);
      }
    }
    return rows;
  },
};
