// What a generated client knows without a cast. It is only compiled, beside examples/checkout.
import type { Api, Schemas } from "./client.ts";

/** Compiles only if the value has exactly this type, so `any` and wider types fail. */
declare function is<Expected>(): <Actual>(
  value: Actual,
  ...mismatch: (<T>() => T extends Actual ? 1 : 2) extends <T>() => T extends Expected ? 1 : 2
    ? []
    : [never]
) => void;
declare const api: Api;
const params = { path: { id: "x" } };

const slot = { resource: "seat", start: "", end: "", customer: "ann" };
const metadata = { guests: 2, notes: { diet: ["vegan"] } };
const booked = await api.POST("/v1/reservations", { body: { ...slot, metadata } });
is<unknown>()(booked.data?.metadata?.guests);

const account = await api.POST("/v1/accounts/{id}/withdraw", { params, body: { amount: 2.5 } });
if (account.data) is<string>()(account.data.balance);
// @ts-expect-error A withdrawal cannot meet this code.
if (account.error?.code === "slot_taken") throw new Error();

const entries = await api.GET("/v1/accounts/{id}/entries", { params });
for (const { delta, reason } of entries.data?.items ?? []) {
  is<string>()(delta);
  is<"open" | "deposit" | "withdraw" | "buy" | "sell">()(reason);
}
const moves = await api.GET("/v1/stock/{sku}/movements", { params: { path: { sku: "x" } } });
for (const { reason } of moves.data?.items ?? []) {
  is<"set" | "increase" | "decrease" | "confirm" | "delete">()(reason);
}

await api.GET("/v1/stock", { params: { query: { sku: ["a", "b"] } } });
const edited = await api.PATCH("/v1/holds/{id}", { params, body: { if_version: 1 } });
if (edited.data) is<number>()(edited.data.version);

const { data: confirmed, error } = await api.POST("/v1/holds/{id}/confirm", { params });
if (confirmed) is<number | undefined>()(confirmed.version);
if (error?.code === "not_held") {
  is<Schemas["Status"]>()(error.current_status);
  // @ts-expect-error That belongs to another code.
  is<Schemas["Shortage"][]>()(error.shortages);
}
if (error?.code === "insufficient_stock") is<Schemas["Shortage"][]>()(error.shortages);
if (error?.code === "deadlock") is<string>()(error.database_error.message);

const done = await api.POST("/v1/transactions", {
  body: {
    steps: [
      { op: "confirmHold", id: "x" },
      { op: "createReservation", ...slot, metadata },
      // @ts-expect-error It lacks its amount.
      { op: "withdraw", id: "x" },
      // @ts-expect-error An import is no step.
      { op: "importStock", items: [] },
    ],
  },
});
if (done.error?.code === "slot_taken") is<number | undefined>()(done.error.step);
for (const result of done.data?.results ?? []) {
  if ("balance" in result) is<Schemas["Account"]>()(result);
}
declare const step: Schemas["TransactionStep"];
if (step.op === "decreaseStock") is<number>()(step.quantity);

const feed = await api.GET("/v1/events");
if (feed.data) is<string>()(feed.data.next);
for (const event of feed.data?.items ?? []) {
  if (event.type === "hold.expired") is<Schemas["Hold"]>()(event.data);
  if (event.type === "order.created") is<string>()(event.data.cost);
  if (event.type === "reservation.updated") is<Schemas["Reservation"]>()(event.data);
}
