import type { VNode } from "preact";

import type { Reservation } from "../api/types.ts";
import { count, percent, whole } from "../format.ts";
import type { Lane } from "../lane.ts";
import { effect, type Scenario, within } from "./scenario.ts";

const HOUR_MS = 3_600_000;
const OPEN_HOURS = 8;
const OPENS_MS = new Date().setUTCHours(24 + 9, 0, 0, 0);
/** Bookings last an hour and start every half hour, so that neighbours overlap too. */
const STARTS = 2 * OPEN_HOURS - 1;

export const chair: Scenario<{ items: Reservation[] }> = {
  label: "Chair",
  noun: "chair",
  plural: "chairs",
  defaultName: "chair",
  damage: "so the chair is promised to two people at once",
  legend: { taken: "booked", wrong: "double-booked" },
  collide: (first, second) => overlap(wanted(first), wanted(second)),
  saw: (reader, writer) => Number(reader.read) > 0 && overlap(wanted(reader), wanted(writer)),
  change: (lane) => `free → ${wanted(lane).start.slice(11, 16)}`,
  reading: (lane) => `${hours(wanted(lane))} as ${lane.read === "0" ? "free" : "taken"}`,
  writing: () => "its booking",

  story: ({ clients }) =>
    `${clients} customers each book an hour in a barber's chair, at the same moment. Their hours overlap.`,

  prepare: () => [],

  request(resource, turn, client) {
    // Turns alternate between the instances. This way, each request overlaps the next on its own
    // instance and the next on the other, whichever of them gets the lock after it.
    const startMs = OPENS_MS + ((Math.floor(turn / 2) % STARTS) * HOUR_MS) / 2;
    const [start, end] = [startMs, startMs + HOUR_MS].map((ms) => new Date(ms).toISOString());
    const body = { resource, start, end, customer: `#${client}` };
    return { method: "POST", path: "/v1/reservations", body };
  },

  statePath: (key) => `/v1/reservations?resource=${key}&limit=1000`,

  audit({ items }, lanes) {
    const [promised, clashing] = [effect(lanes), clashes(items).size];
    const diary = within("Bookings in the diary", promised, items.length);
    const took = `Took ${count(promised[0], "booking")}`;
    const headline = (): string => {
      if (!diary.holds) return `${took}, but the diary has ${whole(items.length)}`;
      if (clashing === 0) return `${took}, with no overlap`;
      const some = clashing < items.length ? `${whole(clashing)} of them` : "they all";
      return `${took}, and ${clashing === 2 && items.length === 2 ? "they" : some} overlap`;
    };
    return {
      headline: headline(),
      checks: [within("Overlapping bookings", [0, 0], clashing), diary],
      drawing: <Day bookings={items} />,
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
