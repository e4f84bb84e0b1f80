// A copy of the stock, such as a search index keeps. A real one would store `stock` and `after` in
// one commit, and so resume where it stopped.
import { type Api, must, type Schemas } from "./client.ts";

export class Follower {
  readonly stock = new Map<string, Schemas["Stock"]>();
  after: string | undefined;
  readonly #api: Api;

  constructor(api: Api) {
    this.#api = api;
  }

  /** Applies the next page of events, and says whether there were any. */
  async advance(wait_ms = 0): Promise<boolean> {
    this.after ??= await this.#copyAll();
    const query = { after: this.after, wait_ms };
    const reply = await this.#api.GET("/v1/events", { params: { query } });
    if (reply.error?.code === "cursor_expired") {
      this.after = undefined;
      return this.advance(wait_ms);
    }
    const { items, next } = must(reply);
    for (const event of items) {
      if (event.type === "stock.changed") this.stock.set(event.data.sku, event.data);
      if (event.type === "stock.deleted") this.stock.delete(event.data.sku);
    }
    this.after = next;
    return items.length > 0;
  }

  /** The feed's end is read first, so whatever changes during the copy comes again as an event. */
  async #copyAll(): Promise<string> {
    const end = must(await this.#api.GET("/v1/events", { params: { query: { after: "now" } } }));
    this.stock.clear();
    for (let cursor: string | null = ""; cursor !== null;) {
      const page: { items: Schemas["Stock"][]; next: string | null } = must(
        await this.#api.GET("/v1/stock", { params: { query: { cursor, limit: 1000 } } }),
      );
      for (const stock of page.items) this.stock.set(stock.sku, stock);
      cursor = page.next;
    }
    return end.next;
  }
}
