// Requests whose cost could grow with rows that they do not touch, with and without those rows.
import { randomUUID } from "node:crypto";

import { figure, type Findings, type Keep, type Table, type Target } from "../lib/benchmark.ts";
import { compare, type Subject } from "../lib/rounds.ts";
import { median } from "../lib/stats.ts";
import { Caller, expectStatus, type Reply } from "./caller.ts";
import type { Choices } from "./choices.ts";
import { countingTo, DATABASE_NAMES, openDatabase } from "./databases.ts";
import { openShop, type Shop } from "./shops.ts";

const REPEATS = 20;
const DAY_MS = 86_400_000;
const FIRST_DAY_MS = Date.UTC(2100, 0, 1);
const SLOTS_A_DAY = 20;
const SLOT_MS = DAY_MS / SLOTS_A_DAY;
const OTHER_RESERVATIONS = 50_000;
const LAST_DAY = 1 + OTHER_RESERVATIONS / SLOTS_A_DAY;
const EXPIRED_HOLDS = 100_000;
const PAGE_ITEMS = 1000;
const METADATA_BYTES = 16 * 1024;
const PAGE = "A page of 1,000 reservations with full metadata";

/** A request, without the other rows and with them. */
type Pair = [alone: Subject, amongOthers: Subject];

export async function costs(keep: Keep, choices: Choices): Promise<Findings> {
  const [tables, targets]: [Table[], Target[]] = [[], []];
  for (const kind of choices.databases ?? (["d1", "postgres"] as const)) {
    const open = async (): Promise<Shop> =>
      openShop(keep, "batched", kind === "d1" ? {} : { database: await openDatabase(keep, kind) });
    const [small, large] = [await open(), await open()];
    const pairs = {
      "A day's list among 50,000 other reservations": await listings(small, large),
      "The first sale after 100,000 holds expired": [await firstSales(small, large)],
    };
    const subjects = [...Object.values(pairs).flat(2), await page(await open())];
    const place = DATABASE_NAMES[kind];
    const table = { title: `${place}, one client`, rows: await compare(subjects, choices.rounds) };
    const time = ({ name }: Subject): number => figure(table, name, "p50Ms");
    tables.push(table);
    targets.push(
      ...Object.entries(pairs).map(([name, each]) => ({
        name: `${name}, over none, on ${place}`,
        value: Math.max(...each.map(([alone, amongOthers]) => time(amongOthers) / time(alone))),
        atMost: 1.5,
      })),
      { name: `${PAGE}, KB, on ${place}`, value: figure(table, PAGE, "kilobytes"), atMost: 2500 },
    );
  }
  return { tables, targets };
}

/** Both shops have the first day and the last. The large one has every day between them too. */
async function listings(small: Shop, large: Shop): Promise<Pair[]> {
  for (const day of [0, LAST_DAY]) await book(small, day, SLOTS_A_DAY);
  await book(large, 0, (LAST_DAY + 1) * SLOTS_A_DAY);
  const days = [
    { name: "An early day", day: 0, others: "later" },
    { name: "A late day", day: LAST_DAY, others: "earlier" },
  ];
  const scopes = { "": "", " of one resource": "&resource=court" };
  return days.flatMap(({ name, day, others }) =>
    Object.entries(scopes).map(([scope, filter]): Pair => {
      const [from, to] = [day, day + 1].map((at) => new Date(FIRST_DAY_MS + at * DAY_MS).toJSON());
      const list = (shop: Shop) => async () => {
        const replies = await read(shop, `/v1/reservations?from=${from}&to=${to}${filter}`);
        for (const { text } of replies) expectCount(JSON.parse(text).items.length, SLOTS_A_DAY);
        return { p50Ms: median(replies.map(({ tookMs }) => tookMs)) };
      };
      return [
        { name: name + scope, run: list(small) },
        { name: `${name}${scope}, with 50,000 ${others}`, run: list(large) },
      ];
    }),
  );
}

/** Each run has a new SKU, all of whose units are in holds that have run out: one, or very many. */
async function firstSales(small: Shop, large: Shop): Promise<Pair> {
  const sell = (shop: Shop, holds: number) => async () => {
    const sku = randomUUID().slice(0, 8);
    await shop.restock([sku], holds);
    const [hold, expiry] = [`CONCAT('${sku}-', n)`, `${Date.now() - DAY_MS} + n`];
    await shop.query(`INSERT INTO holds (tenant, id, status, items, expires_at)
      SELECT 'main', ${hold}, 'held', '[{"sku":"${sku}","quantity":1}]', ${expiry}
      FROM ${countingTo(holds)}`);
    await shop.query(`INSERT INTO hold_lines (tenant, sku, expires_at, hold, quantity)
      SELECT 'main', '${sku}', ${expiry}, ${hold}, 1 FROM ${countingTo(holds)}`);
    await shop.query(`UPDATE stock SET held = ${holds} WHERE tenant = 'main' AND sku = '${sku}'`);
    return Caller.with(shop.url, async (caller) => {
      const post = (path: string) => caller.post(path, { quantity: 1 }, randomUUID());
      // Whatever went idle during the inserts wakes up here, and not in the timed sale.
      expectStatus(await post("/v1/stock/other/increase"), 200);
      const { status, text, tookMs } = expectStatus(
        await post(`/v1/stock/${sku}/decrease`),
        200,
        503,
      );
      if (status === 200) expectCount(JSON.parse(text).available, holds - 1);
      return { p50Ms: tookMs, unwritten: Number(status !== 200) };
    });
  };
  for (const shop of [small, large]) {
    await shop.restock(["other"], 0);
    for (let turn = 0; turn < REPEATS; turn += 1) await sell(shop, 1)();
  }
  return [
    { name: "The first sale after one hold expired", run: sell(small, 1) },
    { name: "The first sale after 100,000 holds expired", run: sell(large, EXPIRED_HOLDS) },
  ];
}

async function page(shop: Shop): Promise<Subject> {
  await book(shop, 0, PAGE_ITEMS);
  const metadata = JSON.stringify({ a: "x".repeat(METADATA_BYTES - '{"a":""}'.length) });
  await shop.query(`UPDATE reservations SET metadata = '${metadata}'`);
  const run = async () => {
    const replies = await read(shop, `/v1/reservations?limit=${PAGE_ITEMS}`);
    const text = replies[0]?.text ?? "";
    const { items, next } = JSON.parse(text);
    if (next === null) expectCount(items.length, PAGE_ITEMS);
    return { p50Ms: median(replies.map(({ tookMs }) => tookMs)), kilobytes: text.length / 1000 };
  };
  return { name: PAGE, run };
}

/** The rows that so many back-to-back bookings of one resource leave, from the start of `day`. */
async function book(shop: Shop, day: number, count: number): Promise<void> {
  const end = `${FIRST_DAY_MS + day * DAY_MS} + n * ${SLOT_MS}`;
  await shop.query(`INSERT INTO reservations
      (tenant, id, resource, starts_at, ends_at, taken_until, status, customer)
    SELECT 'main', CONCAT('${day}-', n), 'court', ${end} - ${SLOT_MS}, ${end}, ${end}, 'confirmed', 'ada'
    FROM ${countingTo(count)}`);
}

function read(shop: Shop, path: string): Promise<Reply[]> {
  return Caller.with(shop.url, async (caller) => {
    const replies: Reply[] = [];
    while (replies.length < REPEATS) replies.push(expectStatus(await caller.get(path), 200));
    return replies;
  });
}

function expectCount(found: number, expected: number): void {
  if (found !== expected) throw new Error(`expected ${expected}, and found ${found}`);
}
