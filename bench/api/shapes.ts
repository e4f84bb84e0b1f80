// The shapes of a shop's traffic: which SKUs its writes name, and how many at once.
import { randomInt, randomUUID } from "node:crypto";

import { range } from "../lib/stats.ts";

export const SKUS = 1000;
/** So many units of each SKU that no run is ever refused for want of stock. */
export const PLENTY = 1_000_000_000;
export const LONGEST_CART = 5;
/** Spreads the ranks over the names. It is prime, so each rank has a SKU of its own. */
export const STRIDE = 617;

/** One unit of each of some SKUs, sold outright or held. */
export interface Write {
  kind: "sale" | "hold";
  skus: string[];
}

/** SKUs that no other run uses. They sort by their index. */
export class Catalogue {
  readonly prefix = `${randomUUID().slice(0, 8)}-`;
  readonly skus = range(SKUS).map((index) => this.sku(index));

  sku(index: number): string {
    return this.prefix + `${index}`.padStart(`${SKUS}`.length, "0");
  }

  /** Picks a SKU with a weight of 1 / rank. */
  popular(): string {
    let [rank, left] = [1, Math.random() * TOTAL_WEIGHT];
    while (rank < SKUS && (left -= 1 / rank) > 0) rank += 1;
    return this.sku((rank * STRIDE) % SKUS);
  }

  /** Different SKUs, each picked by popularity. */
  cart(lines = randomInt(1, LONGEST_CART + 1)): string[] {
    const skus = new Set<string>();
    while (skus.size < lines) skus.add(this.popular());
    return [...skus];
  }
}

const TOTAL_WEIGHT = range(SKUS).reduce((sum, index) => sum + 1 / (index + 1), 0);

/** Each gives a client's next write. */
export const SHAPES = {
  hot: (catalogue) => ({ kind: "sale", skus: [catalogue.sku(0)] }),
  spread: (catalogue) => ({ kind: "sale", skus: [catalogue.sku(randomInt(SKUS))] }),
  zipf: (catalogue) => ({ kind: "sale", skus: [catalogue.popular()] }),
  cart: (catalogue) => ({ kind: "hold", skus: catalogue.cart() }),
  // A write's smallest key picks its lane. So each client stays in one lane, and all share a SKU.
  shared: (catalogue, client) => ({
    kind: "hold",
    skus: [catalogue.sku(client % (SKUS - 1)), catalogue.sku(SKUS - 1)],
  }),
} satisfies Record<string, (catalogue: Catalogue, client: number) => Write>;

export type Shape = keyof typeof SHAPES;

/** The POST that makes a write. A hold outlasts any run. */
export function toRequest({ kind, skus }: Write): { path: string; body: object } {
  if (kind === "sale") return { path: `/v1/stock/${skus[0]}/decrease`, body: { quantity: 1 } };
  const lines = skus.map((sku) => ({ sku, quantity: 1 }));
  return { path: "/v1/holds", body: { lines, ttl_seconds: 86_400 } };
}
