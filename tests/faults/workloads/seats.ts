// Two rooms with too few hours, and reservations that move between them.
import { randomInt } from "node:crypto";

import { oneIn, oneOf } from "../chance.ts";
import { accepted, type Call, idsOf, type Operation, type Workload } from "./workload.ts";

const ROOMS = ["attic", "cellar"];

function anySlot(resource: string): object {
  const at = (hour: number): string => `2100-01-01T0${hour}:00:00Z`;
  const start = randomInt(6);
  return { resource, start: at(start), end: at(start + randomInt(1, 3)) };
}

function book(room: string): Call {
  const slot = anySlot(room);
  const body = { ...slot, customer: "guest" };
  return { request: { kind: "book", slot }, method: "POST", path: "/v1/reservations", body };
}

function alter(id: string, kind: "cancel" | "move", slot?: object): Call {
  const path = `/v1/reservations/${id}/${kind}`;
  return { request: { kind, id, slot }, method: "POST", path, body: slot };
}

function liveIds(history: Operation[]): string[] {
  const cancelled = new Set(idsOf(accepted(history, "cancel")));
  return idsOf(accepted(history, "book")).filter((id) => !cancelled.has(id));
}

export const seats: Workload = {
  name: "seats",
  setup: [],
  probes: Object.fromEntries(ROOMS.map((room) => [room, () => book(room)])),
  reads: ROOMS.map((resource) => ({
    request: { kind: "list", resource },
    method: "GET",
    path: `/v1/reservations?resource=${resource}`,
  })),

  nextWrite(history) {
    const live = liveIds(history);
    if (live.length === 0 || oneIn(2)) return book(oneOf(ROOMS));
    const id = oneOf(live);
    return oneIn(2) ? alter(id, "cancel") : alter(id, "move", anySlot(oneOf(ROOMS)));
  },

  expectedRows: liveIds,
  storedRows: async (api) =>
    (await api.listAll<{ id: string }>("/v1/reservations")).map(({ id }) => id),
};
