// The least that sells without overselling: no token, no validation, no ledger, no idempotency.
const DECREASE =
  "UPDATE stock SET on_hand = on_hand - ?1 WHERE sku = ?2 AND on_hand >= ?1 RETURNING sku, on_hand";

export default {
  async fetch(request, env) {
    const sku = new URL(request.url).pathname.split("/")[3];
    const { quantity } = await request.json<{ quantity: number }>();
    const stock = await env.DB.prepare(DECREASE).bind(quantity, sku).first();
    return Response.json(stock, { status: stock ? 200 : 409 });
  },
} satisfies ExportedHandler<{ DB: D1Database }>;
