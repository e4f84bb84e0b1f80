import type { VNode } from "preact";

import type { Reservation } from "../api/types.ts";
import { count, percent, whole } from "../format.ts";
import { sum } from "../numbers.ts";
import type { Lane } from "../race/lane.ts";
import { Picture } from "./picture.tsx";
import { equals, readBack, type Scenario } from "./scenario.ts";

const HOUR_MS = 3_600_000;
const OPEN_HOURS = 8;
const OPENS_MS = new Date().setUTCHours(24 + 9, 0, 0, 0);
/** Bookings last an hour and start every half hour, so that neighbours overlap too. */
const STARTS = 2 * OPEN_HOURS - 1;

export const chair: Scenario = {
  label: "Chair",
  noun: "chair",
  defaultName: "chair",
  damage: "so the chair is promised to two people at once",
  collide: (first, second) => overlap(wanted(first), wanted(second)),
  saw: (reader, writer) => Number(reader.read) > 0 && overlap(wanted(reader), wanted(writer)),
  change: (lane) => `free → ${wanted(lane).start.slice(11, 16)}`,
  reading: (lane) => `${hours(wanted(lane))} as ${lane.read === "0" ? "free" : "taken"}`,
  writing: () => "its booking",

  story: ({ clients }) =>
    `${clients} customers each book an hour in a barber's chair, at the same moment. Their hours overlap.`,

  prepare: () => [],

  request(resource, turn, client) {
    const startMs = OPENS_MS + ((turn % STARTS) * HOUR_MS) / 2;
    const [start, end] = [startMs, startMs + HOUR_MS].map((ms) => new Date(ms).toISOString());
    const body = { resource, start, end, customer: `#${client}` };
    return { method: "POST", path: "/v1/reservations", body };
  },

  async audit(sandbox, accepted) {
    const path = (key: string): string => `/v1/reservations?resource=${key}&limit=1000`;
    const chairs = await readBack<{ items: Reservation[] }>(sandbox, accepted, path);
    const confirmed = sum(chairs.map(({ lanes }) => lanes.length));
    const booked = sum(chairs.map(({ body }) => body.items.length));
    const clashing = sum(chairs.map(({ body }) => clashes(body.items).size));
    return {
      headline: clashing
        ? `Took ${count(booked, "booking")}, and ${clashing === booked ? "all" : whole(clashing)} of them overlap`
        : `Took ${count(booked, "booking")}, with no overlap`,
      checks: [
        equals("Overlapping bookings", "0", whole(clashing)),
        equals("Bookings in the diary", whole(confirmed), whole(booked)),
      ],
      state: Object.fromEntries(chairs.map(({ key, body }) => [key, body.items])),
      picture: (
        <Picture
          legend={{ taken: "booked", wrong: "double-booked" }}
          rows={chairs.map(({ key, body }) => ({ key, drawing: <Day bookings={body.items} /> }))}
        />
      ),
    };
  },
};

function wanted(lane: Lane): Reservation {
  return lane.call.body as Reservation;
}

function overlap(a: Reservation, b: Reservation): boolean {
  return Date.parse(a.start) < Date.parse(b.end) && Date.parse(b.start) < Date.parse(a.end);
}

function clashes(bookings: Reservation[]): Set<Reservation> {
  return new Set(bookings.filter((a) => bookings.some((b) => a !== b && overlap(a, b))));
}

function hours({ start, end }: Reservation): string {
  return `${start.slice(11, 16)}–${end.slice(11, 16)}`;
}

function Day({ bookings }: { bookings: Reservation[] }): VNode {
  const clashing = clashes(bookings);
  const sameHours = Map.groupBy(bookings, (booking) => Date.parse(booking.start));
  return (
    <div class="day">
      {Array.from({ length: OPEN_HOURS }, (_, hour) => (
        <span class="hour" style={{ left: percent(hour, OPEN_HOURS) }}>
          {9 + hour}:00
        </span>
      ))}
      {Array.from(sameHours, ([startMs, group]) => {
        const slot = (2 * (startMs - OPENS_MS)) / HOUR_MS;
        return (
          <span
            class={`booking ${group.some((booking) => clashing.has(booking)) ? "wrong" : "taken"}`}
            style={{ gridColumn: `${slot + 1} / span 2` }}
          >
            <b>{group.length > 1 ? `×${group.length}` : group[0]?.customer}</b>
          </span>
        );
      })}
    </div>
  );
}
