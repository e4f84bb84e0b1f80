// One write at a time under the default strategy, on an empty database and on one with a long past.
import { randomUUID } from "node:crypto";

import { figure, type Findings, type Keep, type Table, type Target } from "../lib/benchmark.ts";
import { compare, type Figures, type Subject } from "../lib/rounds.ts";
import { percentile } from "../lib/stats.ts";
import { Caller, expectStatus } from "./caller.ts";
import { countingTo, openDatabase, type Query } from "./databases.ts";
import { Meter } from "./meter.ts";
import { openShop, type Shop } from "./shops.ts";
import { workerSource } from "./source.ts";

const MOVEMENTS = 1_000_000;
const RESERVATIONS = 100_000;
const WRITES = 50;
const ROUNDS = 5;
const MINUTE_MS = 60_000;
const [SKU, RESOURCE] = ["tea", "court"];
const PASTS = { sale: "1,000,000 movements", booking: "100,000 reservations" };

type Write = keyof typeof PASTS;
type Venue = Shop & { meter?: Meter };

export async function history(keep: Keep): Promise<Findings> {
  const onD1 = await table("D1, one client", async () => {
    const shop = await openShop(keep, "batched", { prelude: workerSource("meter") });
    return { ...shop, meter: keep(await Meter.attach(shop.worker)) };
  });
  const onPostgres = await table("PostgreSQL, one client", async () =>
    openShop(keep, "batched", { database: await openDatabase(keep, "postgres") }),
  );
  const growth = (table: Table, measure: keyof Figures): number => {
    const of = (write: Write, hasPast: boolean) => figure(table, label(write, hasPast), measure);
    return Math.max(
      of("sale", true) / of("sale", false),
      of("booking", true) / of("booking", false),
    );
  };
  const roundTrips = Math.max(...onD1.rows.map((row) => row.median.roundTrips ?? NaN));
  const targets: Target[] = [
    { name: "Database round trips of an uncontended write", value: roundTrips, atMost: 2 },
    {
      name: "A write's time with a long past, over none",
      value: Math.max(growth(onD1, "p50Ms"), growth(onPostgres, "p50Ms")),
      atMost: 1.5,
    },
    { name: "Rows read with a long past, over none", value: growth(onD1, "rowsRead"), atMost: 1 },
  ];
  return { tables: [onD1, onPostgres], targets };
}

function label(write: Write, hasPast: boolean): string {
  return `A ${write}, ${hasPast ? `after ${PASTS[write]}` : "on a new database"}`;
}

async function table(title: string, open: () => Promise<Venue>): Promise<Table> {
  const [young, old] = [await open(), await open()];
  for (const venue of [young, old]) await venue.restock([SKU], MOVEMENTS * 2);
  await addPast(old.query);
  const subjects = (["sale", "booking"] as const).flatMap((write) => [
    subject(label(write, false), young, write),
    subject(label(write, true), old, write),
  ]);
  await compare(subjects, 1);
  return { title, rows: await compare(subjects, ROUNDS) };
}

/** The rows that so many sales and bookings leave. Through the API they would take an hour. */
async function addPast(query: Query): Promise<void> {
  const end = `${Date.now()} - n * ${MINUTE_MS}`;
  await query(`INSERT INTO movements (tenant, sku, version, id, delta, reason, created_at)
    SELECT 'main', '${SKU}', 1 + n, 'past-' || n, -1, 'decrease', n
    FROM ${countingTo(MOVEMENTS)}`);
  await query(
    `UPDATE stock SET on_hand = on_hand - ${MOVEMENTS}, version = version + ${MOVEMENTS}`,
  );
  await query(`INSERT INTO reservations (tenant, id, resource, starts_at, ends_at, taken_until, status, customer)
    SELECT 'main', 'past-' || n, '${RESOURCE}', ${end} - ${MINUTE_MS}, ${end}, ${end}, 'confirmed', 'ada'
    FROM ${countingTo(RESERVATIONS)}`);
}

function subject(name: string, venue: Venue, write: Write): Subject {
  const openedMs = Date.now();
  let nextSlotMs = openedMs + MINUTE_MS;
  const send = (caller: Caller) => {
    if (write === "sale") {
      return caller.post(`/v1/stock/${SKU}/decrease`, { quantity: 1 }, randomUUID());
    }
    const [start, end] = [new Date(nextSlotMs), new Date((nextSlotMs += MINUTE_MS))];
    const booking = { resource: RESOURCE, start, end, customer: "ada" };
    return caller.post("/v1/reservations", booking, randomUUID());
  };
  // It rises by one with each write. Summing the whole ledger would take longer than the run.
  const tally = async (): Promise<number> => {
    const booked = `SELECT COUNT(*) AS n FROM reservations
      WHERE tenant = 'main' AND starts_at > ${openedMs}`;
    return Number(
      (await venue.query(write === "sale" ? "SELECT -on_hand AS n FROM stock" : booked))[0]?.n,
    );
  };
  const run = async (): Promise<Figures> => {
    const [tallyBefore, before] = [await tally(), await venue.meter?.read()];
    const latencies: number[] = [];
    await Caller.with(venue.url, async (caller) => {
      while (latencies.length < WRITES)
        latencies.push(expectStatus(await send(caller), 200, 201).tookMs);
    });
    const [written, after] = [(await tally()) - tallyBefore, await venue.meter?.read()];
    if (written !== WRITES) throw new Error(`${WRITES} writes had ${written} effects`);
    return {
      p50Ms: percentile(latencies, 0.5),
      ...(before &&
        after && {
          roundTrips: (after.roundTrips - before.roundTrips) / WRITES,
          rowsRead: (after.rowsRead - before.rowsRead) / WRITES,
        }),
    };
  };
  return { name, run };
}
