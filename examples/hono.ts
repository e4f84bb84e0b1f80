// A Hono route guarded by a key from its request: a double click pays an invoice once, and other
// invoices do not wait for it.
import { LockError, Locks } from "fencepost";
import { Hono } from "hono";

interface Env {
  DB: D1Database;
  PARTNER_URL: string;
  UPSTASH_REDIS_REST_URL: string;
  UPSTASH_REDIS_REST_TOKEN: string;
}

const RETRY = { "Retry-After": "1" };

let client: Locks | undefined;

const app = new Hono<{ Bindings: Env }>();

app.post("/invoices/:id/pay", (context) => {
  const { DB, PARTNER_URL } = context.env;
  const id = context.req.param("id");
  client ??= Locks.fromEnv(context.env);
  // With the context, a caller who hangs up neither cuts the work short nor strands the lock.
  const locks = client.withContext(context.executionCtx);

  // The reply is sent only once the commit stands.
  return locks.transaction(`invoice:${id}`, DB, { waitMs: 10_000 }, async (batch) => {
    const select = DB.prepare("SELECT cents, paid FROM invoices WHERE id = ?").bind(id);
    const [invoice] = await batch.read<{ cents: number; paid: number }>(select);
    if (!invoice) return context.notFound();
    if (invoice.paid) return context.text("already paid");

    // No commit can undo a charge. With the key, the partner takes a repeat for the same one.
    const headers = { "Idempotency-Key": `invoice-${encodeURIComponent(id)}` };
    const request = { method: "POST", headers, body: id };
    const charge = await fetch(`${PARTNER_URL}/charges`, request).catch(() => undefined);
    if (charge?.status === 402) return context.text("the card was declined", 402);
    // After any other failure the card may have been charged.
    if (!charge?.ok) return context.text("the payment is not confirmed; try again", 502, RETRY);

    batch.add(
      DB.prepare("UPDATE invoices SET paid = 1 WHERE id = ?").bind(id),
      DB.prepare("INSERT INTO payments (invoice, cents) VALUES (?, ?)").bind(id, invoice.cents),
    );
    return context.text("paid");
  });
});

app.onError((error, context) => {
  const code = error instanceof LockError && error.code;
  if (code === "invalid") return context.text(error.message, 400);
  if (code === "busy") return context.text("a payment is under way", 409, RETRY);
  if (code === "lost" || code === "outcome_unknown") {
    return context.text("the payment is not confirmed; try again", 503, RETRY);
  }
  console.error(error);
  return context.text("something went wrong", 500);
});

export default app;
