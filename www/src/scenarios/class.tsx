import type { VNode } from "preact";

import type { Reservation } from "../api/types.ts";
import { count } from "../format.ts";
import type { Lane } from "../lane.ts";
import { sum } from "../numbers.ts";
import { atMost, COUNTER, effect, type Scenario, within } from "./scenario.ts";

const CAPACITY = 12;
const MOST_SEATS_EACH = 3;
const [START, END] = [18, 19].map((hour) => new Date(new Date().setUTCHours(24 + hour, 0, 0, 0)));

export const studioClass: Scenario<{ items: Reservation[] }> = {
  label: "Class",
  noun: "class",
  plural: "classes",
  defaultName: "yoga",
  damage: "so each was given its seats as if the other had none",
  legend: { taken: "booked", free: "free", wrong: "no such seat" },
  ...COUNTER,
  reading: (lane) => `${count(Number(lane.read), "seat")} taken`,
  writing: (lane) => `${lane.written} taken`,

  story: ({ clients }) =>
    `${clients} customers each want 1 to ${MOST_SEATS_EACH} seats, at the same moment, in a class of ${CAPACITY}.`,

  prepare: (id) => [
    {
      method: "PUT",
      path: `/v1/resources/${encodeURIComponent(id)}`,
      body: { capacity: CAPACITY },
    },
  ],

  request(resource, turn, client) {
    const seats = 1 + (turn % MOST_SEATS_EACH);
    const body = { resource, start: START, end: END, seats, customer: `#${client}` };
    return { method: "POST", path: "/v1/reservations", body };
  },

  statePath: (key) => `/v1/reservations?resource=${key}&limit=1000`,

  audit({ items }, lanes) {
    const booked = sum(items.map(({ seats }) => seats));
    const free = Math.max(0, CAPACITY - booked);
    // Nobody cancels, so seats that are free now were free all along.
    const wronged = lanes.filter((lane) => lane.outcome === "refused" && wanted(lane) <= free);
    const promised = effect(lanes, wanted);
    const register = within("Seats in the register", promised, booked);
    const headline = (): string => {
      const seats = count(booked, "seat");
      if (booked > CAPACITY) return `Booked ${seats} in a class of ${CAPACITY}`;
      if (!register.holds) return `Promised ${count(promised[0], "seat")}, but booked ${booked}`;
      const filled = `Booked ${booked} of ${CAPACITY} seats`;
      return wronged.length > 0
        ? `${filled}, but refused ${wronged.length} who would have fitted`
        : `${filled}, and refused nobody who fitted`;
    };
    return {
      headline: headline(),
      checks: [
        atMost("Seats booked", CAPACITY, booked),
        register,
        within("Refused, with seats free", [0, 0], wronged.length),
      ],
      drawing: <Room bookings={items} free={free} />,
    };
  },
};

function wanted(lane: Lane): number {
  return (lane.call.body as Reservation).seats;
}

/** Each party's seats side by side, under its client's number. */
function Room({ bookings, free }: { bookings: Reservation[]; free: number }): VNode {
  let seated = 0;
  const party = (name: string, seats: number, fill: () => string): VNode => (
    <span class="party">
      <span class="units">
        {Array.from({ length: seats }, () => (
          <i class={fill()} />
        ))}
      </span>
      <span class="caption">{name}</span>
    </span>
  );
  return (
    <div class={bookings.length > 60 ? "room crowded" : "room"}>
      {bookings.map(({ customer, seats }) =>
        party(customer, seats, () => (++seated <= CAPACITY ? "taken" : "wrong")),
      )}
      {free > 0 && party("free", free, () => "free")}
    </div>
  );
}
