// A cart is a hold. Money that goes back to a customer goes to their account, as credit.
import { type Api, must, type Schemas } from "./client.ts";

export interface Payment {
  id: string;
  cart: string;
  customer: string;
  amount: string;
}

export async function openCart(api: Api, lines: Schemas["Line"][]): Promise<string> {
  return must(await api.POST("/v1/holds", { body: { lines } })).id;
}

/** Gives what is short. The cart then keeps all that it had. */
export async function editCart(
  api: Api,
  id: string,
  lines: Schemas["Line"][],
): Promise<Schemas["Shortage"][]> {
  const edited = await api.PATCH("/v1/holds/{id}", { params: { path: { id } }, body: { lines } });
  if (edited.error?.code === "insufficient_stock") return edited.error.shortages;
  must(edited);
  return [];
}

/** Keeps the cart for this long from now, and says until when. */
export async function keepCart(api: Api, id: string, ttl_seconds: number): Promise<string> {
  const body = { ttl_seconds };
  return must(await api.PATCH("/v1/holds/{id}", { params: { path: { id } }, body })).expires_at;
}

/**
 * The payment's webhook, which may come late, often and at the same time as itself.
 *
 * The sale and the credit share one Idempotency-Key, so only one of them can take effect. With a key
 * each, a delivery that came after a restock would sell what an earlier one had paid back.
 */
export async function onPaid(api: Api, payment: Payment): Promise<"sold" | "credited"> {
  const header = { "Idempotency-Key": payment.id };
  for (;;) {
    const sale = await api.POST("/v1/holds/{id}/confirm", {
      params: { path: { id: payment.cart }, header },
      body: { if_available: true },
    });
    if (sale.data) return "sold";
    const { code, detail } = sale.error;
    if (code !== "insufficient_stock" && code !== "not_held" && code !== "idempotency_key_reused") {
      // The payment provider will deliver it again.
      throw new Error(`${code}: ${detail}`);
    }

    const credit = await api.POST("/v1/accounts/{id}/deposit", {
      params: { path: { id: payment.customer }, header },
      body: { amount: payment.amount, reference: payment.id },
    });
    // Another delivery has used the key meanwhile, and may have made the sale.
    if (credit.error?.code === "idempotency_key_reused" && code !== credit.error.code) continue;
    must(credit);
    return "credited";
  }
}

/** Takes a sale back. The units and the money return together, and once. */
export async function refund(api: Api, payment: Payment): Promise<void> {
  const cart = must(await api.GET("/v1/holds/{id}", { params: { path: { id: payment.cart } } }));
  if (cart.status !== "confirmed") throw new Error(`the cart is ${cart.status}, and was not sold`);
  const reference = `refund:${payment.id}`;
  const steps: Schemas["TransactionStep"][] = [
    { op: "deposit", id: payment.customer, amount: payment.amount, reference },
  ];
  for (const line of cart.lines) steps.push({ op: "increaseStock", ...line, reference });
  const params = { header: { "Idempotency-Key": reference } };
  must(await api.POST("/v1/transactions", { params, body: { steps } }));
}
