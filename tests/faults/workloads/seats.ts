// Two rooms with too few hours and seats, and reservations that move between them or soon expire.
import { randomInt } from "node:crypto";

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

const ROOMS = ["attic", "cellar"];

function anySlot(resource: string): object {
  const at = (hour: number): string => `2100-01-01T0${hour}:00:00Z`;
  const start = randomInt(6);
  return { resource, start: at(start), end: at(start + randomInt(1, 3)) };
}

function book(room: string, kind: "book" | "hold" = "book"): Write {
  const slot = { ...anySlot(room), ...(room === "cellar" && { seats: randomInt(1, 3) }) };
  const body = { ...slot, customer: "guest", ...(kind === "hold" && { ttl_seconds: 1 }) };
  const step = { op: "createReservation" };
  return { request: { kind, slot }, method: "POST", path: "/v1/reservations", body, step };
}

function bookAny(): Call {
  const [slot, any_of] = [anySlot(""), oneIn(2) ? ROOMS : ROOMS.toReversed()];
  const body = { ...slot, resource: undefined, any_of, customer: "guest" };
  return {
    request: { kind: "book_any", any_of, slot },
    method: "POST",
    path: "/v1/reservations",
    body,
  };
}

function declare(capacity: number): Call {
  const request = { kind: "declare", resource: "cellar", capacity };
  return { request, method: "PUT", path: "/v1/resources/cellar", body: { capacity } };
}

function alter(id: string, kind: "cancel" | "confirm" | "move", slot?: object): Write {
  const path = `/v1/reservations/${id}/${kind}`;
  const step = { op: `${kind}Reservation`, id };
  return { request: { kind, id, slot }, method: "POST", path, body: slot, step };
}

function uncancelledIds(history: Operation[], ...kinds: string[]): string[] {
  const cancelled = new Set(idsOf(accepted(history, "cancel")));
  return [...new Set(idsOf(accepted(history, ...kinds)))].filter((id) => !cancelled.has(id));
}

const confirmedIds = (history: Operation[]): string[] =>
  uncancelledIds(history, "book", "book_any", "confirm");

export const seats: Workload = {
  name: "seats",
  setup: [declare(3)],
  probes: Object.fromEntries(ROOMS.map((room) => [room, () => book(room)])),
  reads: ROOMS.map((resource) => ({
    request: { kind: "list", resource },
    method: "GET",
    path: `/v1/reservations?resource=${resource}`,
  })),

  nextWrite(history) {
    if (oneIn(8)) return oneIn(3) ? declare(randomInt(2, 5)) : bookAny();
    const recentHolds = uncancelledIds(history, "hold").slice(-4);
    const known = [...confirmedIds(history), ...recentHolds];
    if (known.length === 0 || oneIn(2)) return book(oneOf(ROOMS), oneIn(2) ? "book" : "hold");
    if (oneIn(4) && recentHolds.length > 0) return alter(oneOf(recentHolds), "confirm");
    const id = oneOf(known);
    if (oneIn(4)) return transaction(alter(id, "cancel"), book(oneOf(ROOMS)));
    return oneIn(2) ? alter(id, "cancel") : alter(id, "move", anySlot(oneOf(ROOMS)));
  },

  expectedRows: confirmedIds,

  async storedRows(api) {
    const listed = await api.listAll<{ id: string; status: string }>("/v1/reservations");
    return listed.filter(({ status }) => status === "confirmed").map(({ id }) => id);
  },
};
