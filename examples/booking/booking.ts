// A studio's bookings. Opening hours and recurrence are ours to work out; the API keeps the seats.
import { type Api, must, type Schemas } from "../checkout/client.ts";

const DAY_MS = 24 * 60 * 60 * 1000;

export interface Times {
  start: string;
  end: string;
}

/** The hours between `start` and `end` at which any of the chairs is free. */
export async function freeHours(api: Api, chairs: string[], open: Times): Promise<string[]> {
  const starts = new Set<string>();
  for (let cursor: string | null = ""; cursor !== null;) {
    const query = {
      resource: chairs,
      from: open.start,
      to: open.end,
      duration_minutes: 60,
      cursor,
    };
    const page: { items: Schemas["Availability"][]; next: string | null } = must(
      await api.GET("/v1/availability", { params: { query } }),
    );
    for (const { start } of page.items) starts.add(start);
    cursor = page.next;
  }
  return [...starts].sort();
}

/** Holds a chair while the customer pays. Gives nothing if the last one has just gone. */
export async function holdAnyChair(
  api: Api,
  chairs: string[],
  times: Times,
  customer: string,
): Promise<{ id: string; resource: string } | undefined> {
  const body = { any_of: chairs, ...times, customer, ttl_seconds: 600 };
  const held = await api.POST("/v1/reservations", { body });
  return held.error?.code === "slot_taken" ? undefined : must(held);
}

/** Says whether the customer has the chair. A late payment still gets it, unless someone else has. */
export async function onPaid(api: Api, id: string): Promise<boolean> {
  const confirmed = await api.POST("/v1/reservations/{id}/confirm", {
    params: { path: { id } },
    body: { if_available: true },
  });
  const code = confirmed.error?.code;
  return code !== "slot_taken" && code !== "not_held" && must(confirmed).status === "confirmed";
}

/** Books all of `series`, or else none and gives the first time that has too few seats. */
export async function bookSeries(
  api: Api,
  series: Times[],
  booking: { resource: string; seats: number; customer: string },
): Promise<{ times: Times | undefined; seatsLeft: number } | undefined> {
  const steps = series.map((times): Schemas["TransactionStep"] => ({
    op: "createReservation",
    ...booking,
    ...times,
  }));
  const booked = await api.POST("/v1/transactions", { body: { steps } });
  if (booked.error?.code === "slot_taken") {
    return { times: series[booked.error.step ?? 0], seatsLeft: booked.error.seats_available };
  }
  must(booked);
  return undefined;
}

/**
 * The same times on the wall clock, such as `2030-03-19T18:00`, in each of so many weeks. Adding
 * 168 hours to an instant would move the class when summer time begins.
 */
export function weekly(first: Times, timeZone: string, weeks: number): Times[] {
  const at = (wallClock: string, week: number): string =>
    instant(Date.parse(`${wallClock}Z`) + week * 7 * DAY_MS, timeZone);
  return Array.from({ length: weeks }, (_, week) => ({
    start: at(first.start, week),
    end: at(first.end, week),
  }));
}

/** When the clocks of `timeZone` show what those of UTC show at `wallMs`. */
function instant(wallMs: number, timeZone: string): string {
  const format = new Intl.DateTimeFormat("en", { timeZone, timeZoneName: "longOffset" });
  const wallClock = new Date(wallMs).toISOString().slice(0, -1);
  const withOffsetAt = (ms: number): string =>
    wallClock + (format.format(ms).split("GMT")[1] || "Z");
  // The first guess may be on the other side of a change.
  return withOffsetAt(Date.parse(withOffsetAt(wallMs)));
}
