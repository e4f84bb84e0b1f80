// On D1: every safe strategy that needs no outside server, beside the baseline.
import { figure, type Findings, type Keep, type Table } from "../lib/benchmark.ts";
import { compare } from "../lib/rounds.ts";
import { fillShelf, sell, warmUp } from "./selling.ts";
import { openBaseline, openShop, type Shop } from "./shops.ts";

const DEFAULT = "batched";
const OTHERS = ["optimistic", "durable-object", "sql-lease"];

export async function d1(keep: Keep): Promise<Findings> {
  const baseline = await openBaseline(keep);
  const shops = [baseline];
  for (const strategy of [DEFAULT, ...OTHERS]) shops.push(await openShop(keep, strategy));
  for (const shop of shops) await warmUp(shop);

  const hot = await table("D1, one SKU", shops, 1);
  const spread = await table("D1, 1,000 SKUs", shops, 1000);
  hot.charted = spread.charted = ["perSecond"];
  const rate = (name: string): number => figure(hot, name, "perSecond");
  return {
    tables: [hot, spread],
    targets: [
      {
        name: "batched over one UPDATE, on D1",
        value: rate(DEFAULT) / rate(baseline.name),
        atLeast: 0.8,
      },
      {
        name: "batched over the next best with no outside server",
        value: rate(DEFAULT) / Math.max(...OTHERS.map(rate)),
        atLeast: 1,
      },
    ],
  };
}

async function table(title: string, shops: Shop[], skus: number): Promise<Table> {
  const shelves = await Promise.all(shops.map((shop) => fillShelf(shop, skus)));
  const subjects = shelves.map((shelf) => ({
    name: shelf.shop.name,
    run: async () => (await sell(shelf)).figures,
  }));
  return { title, rows: await compare(subjects) };
}
