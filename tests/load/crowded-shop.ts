// Many shoppers at once, on a database server that allows few connections.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";

import { Caller, type Reply } from "../../bench/api/caller.ts";
import { type Database, openDatabase } from "../../bench/api/databases.ts";
import { Catalogue, PLENTY, SKUS, toRequest, type Write } from "../../bench/api/shapes.ts";
import { openShop } from "../../bench/api/shops.ts";
import { Tally } from "../../bench/api/tally.ts";
import { perform } from "../../bench/lib/benchmark.ts";
import { times } from "../support/index.ts";

const MAX_CONNECTIONS = 20;
const LARGE_CART = 30;

export interface Crowd {
  clients: number;
  /** The least that the clients get through between them. */
  carts: number;
  vars?: Record<string, string>;
}

/**
 * Each client holds a cart, confirms or cancels it, and starts again. Every fourth also reads. Half
 * way through, every SKU is imported afresh and a large cart is bought. It throws unless every request
 * succeeds and the database agrees with the replies, and gives the replies by what was asked.
 */
export function crowdedShop(kind: Database["kind"], crowd: Crowd): Promise<Map<string, Reply[]>> {
  return perform(async (keep) => {
    const database = await openDatabase(keep, kind, MAX_CONNECTIONS);
    const shop = await openShop(keep, "batched", { database, vars: crowd.vars });
    const catalogue = new Catalogue();
    await shop.restock(catalogue.skus, PLENTY);
    const { replies, failures, tally } = await Caller.with(shop.url, (caller) =>
      new Shoppers(caller, catalogue).run(crowd),
    );
    const causes = Map.groupBy(
      failures,
      ({ what, reply }) => `${what}: ${reply.status} ${reply.code}`,
    );
    const lines = [...causes].map(
      ([cause, all]) => `${all.length} x ${cause}, ${all[0]?.reply.text}`,
    );
    assert.ok(failures.length === 0, `requests failed:\n${lines.join("\n")}`);

    const levels = await shop.levels(catalogue.prefix);
    tally.check(levels);
    assert.equal(levels.filter(({ onHand }) => onHand > PLENTY).length, SKUS, "SKUs imported");
    return replies;
  });
}

class Shoppers {
  readonly replies = new Map<string, Reply[]>();
  readonly failures: { what: string; reply: Reply }[] = [];
  readonly tally = new Tally();
  readonly #caller: Caller;
  readonly #catalogue: Catalogue;

  constructor(caller: Caller, catalogue: Catalogue) {
    this.#caller = caller;
    this.#catalogue = catalogue;
  }

  /** The crowd stays until the large writes are answered, and leaves at the first failure. */
  async run({ clients, carts }: Crowd): Promise<this> {
    let [done, isLargeDone] = [0, false];
    await times(clients, async (client) => {
      while (this.failures.length === 0 && (done < carts || !isLargeDone)) {
        const ending = Math.random() < 0.5 ? "confirm" : "cancel";
        await this.#buy("hold", this.#catalogue.cart(), ending, client % 4 === 0);
        done += 1;
        if (done !== Math.ceil(carts / 2)) continue;
        const large = this.#catalogue.cart(LARGE_CART);
        await Promise.all([this.#import(), this.#buy("large hold", large, "confirm", true)]);
        isLargeDone = true;
      }
    });
    return this;
  }

  async #buy(what: string, skus: string[], ending: "confirm" | "cancel", reads: boolean) {
    const write: Write = { kind: "hold", skus };
    const { path, body } = toRequest(write);
    const held = await this.#note(what, this.#caller.post(path, body, randomUUID()));
    if (!held) return;
    this.tally.record(write, held);
    const hold = `/v1/holds/${JSON.parse(held.text).id}`;
    if (reads) await this.#read(hold, skus[0]);
    const ended = await this.#note(
      ending,
      this.#caller.post(`${hold}/${ending}`, {}, randomUUID()),
    );
    if (ended) this.tally.end(write, ending);
  }

  async #read(hold: string, sku?: string): Promise<void> {
    const get = (what: string, path: string) => this.#note(what, this.#caller.get(path));
    const [found, stock] = await Promise.all([
      get("read a hold", hold),
      get("read a stock", `/v1/stock/${sku}`),
      get("list stock", "/v1/stock?limit=20"),
      get("list movements", `/v1/stock/${sku}/movements?limit=20`),
    ]);
    // Reads that share connections must still see what was acknowledged before they began.
    if (found) assert.equal(JSON.parse(found.text).status, "held");
    if (stock) assert.ok(JSON.parse(stock.text).held > 0, `a hold is missing from ${stock.text}`);
  }

  async #import(): Promise<void> {
    const items = this.#catalogue.skus.map((sku) => ({ sku, quantity: 2 * PLENTY }));
    const sending = this.#caller.post("/v1/imports/stock", { items }, randomUUID());
    const reply = await this.#note("import", sending);
    if (reply) assert.equal(JSON.parse(reply.text).succeeded, SKUS);
  }

  /** Keeps the reply, and gives it if it is a success. */
  async #note(what: string, sending: Promise<Reply>): Promise<Reply | undefined> {
    const reply = await sending;
    if (!this.replies.has(what)) this.replies.set(what, []);
    this.replies.get(what)?.push(reply);
    if (reply.status < 300) return reply;
    this.failures.push({ what, reply });
    return undefined;
  }
}
