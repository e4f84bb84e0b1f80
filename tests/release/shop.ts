// The requests whose rows the fixtures hold: every command, with and without its optional fields.
import { setTimeout as sleep } from "node:timers/promises";

import type { Api, Reply } from "../support/index.ts";

export interface Write {
  key: string;
  method: string;
  path: string;
  /** As it was spelled, since a fingerprint may depend on that. */
  body: string;
  status: number;
  answer: { id: string };
}

export interface Read {
  path: string;
  answer: unknown;
}

const LISTS = [
  "/v1/stock?",
  "/v1/stock/tea/movements?",
  "/v1/reservations?",
  "/v1/reservations?resource=attic&customer=ann&from=2100-01-01T00:00:00Z&",
  "/v1/orders?",
  "/v1/orders?account=ann&",
];

export function send<T>(api: Api, write: Omit<Write, "status" | "answer">): Promise<Reply<T>> {
  const { key, method, path, body } = write;
  // fetch takes a header's bytes as Latin-1.
  const headers = key ? { "idempotency-key": Buffer.from(key).toString("latin1") } : undefined;
  return api.request<T>(method, path, body, headers);
}

/** Gives a function that makes a write, adds it to `writes`, and gives the id of what it made. */
function writer(api: Api, writes: Write[]) {
  return async (key: string, route: string, value: object | string = ""): Promise<string> => {
    const [method = "", path = ""] = route.split(" ");
    const body = typeof value === "string" ? value : JSON.stringify(value);
    const { status, body: answer } = await send<Write["answer"]>(api, { key, method, path, body });
    if (status >= 300) throw new Error(`${route}: ${JSON.stringify(answer)}`);
    // Only a sandbox's reply has a trace, and it is not stored.
    Reflect.deleteProperty(answer, "trace");
    // A write without a key is kept under its id, which an `outcome_unknown` tells the caller.
    writes.push({ key: key || answer.id, method, path, body, status, answer });
    return answer.id;
  };
}

/** An import and a hold whose rows are longer than a statement of D1 may be. */
export async function writeLargeRows(api: Api): Promise<Write[]> {
  const writes: Write[] = [];
  const write = writer(api, writes);
  const sku = (index: number): string => `${index}${"🍵".repeat(197)}`;
  const lines = Array.from({ length: 130 }, (_, index) => ({ sku: sku(index), quantity: 1 }));
  await write("import", "POST /v1/imports/stock", { items: lines });
  await write("hold", "POST /v1/holds", { lines, ttl_seconds: 86_400 });
  return writes;
}

export async function fillShop(api: Api): Promise<Write[]> {
  const writes: Write[] = [];
  const write = writer(api, writes);

  await write("set", "PUT /v1/stock/tea", { quantity: 90 });
  await write("set-all", "PUT /v1/stock/tea", { quantity: 100, if_version: 1, reference: "count" });
  await write("create", "PUT /v1/stock/cups", { quantity: 10, if_version: 0, reference: null });
  await write("decrease", "POST /v1/stock/tea/decrease", { quantity: 3 });
  await write("decrease-all", "POST /v1/stock/tea/decrease", { quantity: 2, reference: "o'7\\" });
  await write("increase", "POST /v1/stock/tea/increase", { quantity: 4 });
  await write("increase-all", "POST /v1/stock/tea/increase", { quantity: 1, reference: "return" });
  await write("clé-🔑", `PUT /v1/stock/${encodeURIComponent("thé/茶 🍵")}`, {
    quantity: 2 ** 53 - 1,
  });
  await write("one, two", `PUT /v1/stock/${encodeURIComponent("\ufefftea")}`, { quantity: 7 });
  await write('"quoted"', "POST /v1/stock/tea/decrease", { quantity: 1 });
  await write("import", "POST /v1/imports/stock", { items: [{ sku: "pots", quantity: 5 }] });
  await write(
    "import-all",
    "POST /v1/imports/stock",
    `{"items": [{"sku": "lids", "quantity": 5.0, "if_version": 0, "reference": "delivery"},
      {"quantity": 6, "sku": "pots", "if_version": 9}, {"sku": "jars", "quantity": -1},
      {"sku": "tins", "quantity": 1, "colour": "red"}]}`,
  );

  const hold = (key: string, skus: string[], more = {}): Promise<string> =>
    write(key, "POST /v1/holds", { lines: skus.map((sku) => ({ sku, quantity: 2 })), ...more });
  await hold("live-hold", ["tea", "cups"], { ttl_seconds: 86_400, reference: "cart" });
  await hold("", ["tea"], { ttl_seconds: 86_400 });
  await write("confirm-hold", `POST /v1/holds/${await hold("confirmed-hold", ["tea"])}/confirm`);
  await write("cancel-hold", `POST /v1/holds/${await hold("cancelled-hold", ["tea"])}/cancel`, {});
  await hold("expired-hold", ["pots", "lids"], { ttl_seconds: 1 });

  const at = (hour: number): string => `2100-01-01T${`${hour}`.padStart(2, "0")}:00:00Z`;
  const slot = (hour: number): object => ({
    resource: "attic",
    start: at(hour),
    end: at(hour + 1),
  });
  const book = (key: string, hour: number, more = {}): Promise<string> =>
    write(key, "POST /v1/reservations", { ...slot(hour), customer: "ann", ...more });
  const alter = (verb: string, id: string, body?: object, key = verb): Promise<string> =>
    write(key, `POST /v1/reservations/${id}/${verb}`, body);
  await book("booking", 1);
  await write(
    "booking-all",
    "POST /v1/reservations",
    `{"resource": "attic", "start": "2100-01-01 11:00:00.250+09:00", "end": "${at(3)}",
      "customer": "bo", "ttl_seconds": 86400,
      "metadata": {"z": [1.50, 1e2, null, true], "a": {"é": "\\u00e9\\n"}}}`,
  );
  await book("expired-booking", 3, { ttl_seconds: 1 });
  await alter("confirm", await book("confirmed-booking", 4, { ttl_seconds: 86_400 }));
  await alter("cancel", await book("cancelled-booking", 5));
  const moved = await book("moved-booking", 6);
  await alter("move", moved, { resource: "cellar" }, "move-resource");
  await alter("move", moved, { end: at(8) }, "move-end");
  await alter("move", moved, { start: at(7) }, "move-start");
  await alter("move", moved, slot(9), "move-all");

  const order = (key: string, side: string, quantity: unknown, symbol = "GOLD"): Promise<string> =>
    write(key, "POST /v1/orders", { account: "ann", symbol, side, quantity });
  await write("account", "POST /v1/accounts", { id: "ann", balance: "1000.50" });
  await write("account-number", "POST /v1/accounts", { id: "bo", balance: 0 });
  await write("price", "PUT /v1/prices/GOLD", { price: "100" });
  await write("price-number", "PUT /v1/prices/DUST", { price: 0.5 });
  await order("buy", "buy", 3);
  await order("sell", "sell", "0.5");
  await order("buy-dust", "buy", "0.00000001", "DUST");

  // One line of the expired hold is cleared by a later write, and the other is still stored.
  await sleep(1100);
  await write("after-expiry", "POST /v1/stock/lids/decrease", { quantity: 1 });
  return writes;
}

/** Reads everything that `writes` made, and each list page by page. */
export async function readShop(api: Api, writes: Write[]): Promise<Read[]> {
  const reads: Read[] = [];
  async function read(path: string): Promise<string | undefined> {
    const { status, body: answer } = await api.get<{ next?: string }>(path);
    if (status !== 200) throw new Error(`${path}: ${JSON.stringify(answer)}`);
    reads.push({ path, answer });
    return answer.next;
  }
  const paths = writes.flatMap(({ method, path, status, answer }) => {
    if (method === "PUT") return [path];
    return status === 201 && path !== "/v1/orders" ? [`${path}/${answer.id}`] : [];
  });
  for (const path of new Set(paths)) await read(path);
  for (const list of LISTS) {
    let next = await read(`${list}limit=2`);
    if (!next) throw new Error(`${list} is too short to have a cursor`);
    while (next) next = await read(`${list}limit=4&cursor=${next}`);
  }
  return reads;
}
