// A Hono route guarded by a key from its request: a double click pays an invoice once, and other
// invoices do not wait for it.
import { LockError, Locks } from "fencepost";
import { type Context, Hono, type MiddlewareHandler } from "hono";

interface App {
  Bindings: {
    DB: D1Database;
    PARTNER_URL: string;
    UPSTASH_REDIS_REST_URL: string;
    UPSTASH_REDIS_REST_TOKEN: string;
  };
}

let locks: Locks | undefined;

function lockedBy(key: (context: Context<App>) => string): MiddlewareHandler<App> {
  return async (context, next) => {
    locks ??= Locks.fromEnv(context.env);
    // With the context, a caller who hangs up neither cuts the handler short nor strands the lock.
    await locks.withContext(context.executionCtx).request(key(context), { waitMs: 10_000 }, next);
  };
}

const app = new Hono<App>();

app.post(
  "/invoices/:id/pay",
  lockedBy((context) => `invoice:${context.req.param("id")}`),
  async (context) => {
    const { DB, PARTNER_URL } = context.env;
    const id = context.req.param("id");
    const paid = await DB.prepare("SELECT paid FROM invoices WHERE id = ?").bind(id).first("paid");
    if (paid === null) return context.notFound();
    if (paid) return context.text("already paid");

    // A lock cannot cover a crash between the charge and the update. The partner's key does.
    const headers = { "Idempotency-Key": `invoice-${encodeURIComponent(id)}` };
    const charge = await fetch(`${PARTNER_URL}/charges`, { method: "POST", headers, body: id });
    if (!charge.ok) return context.text("the card was declined", 402);
    await DB.prepare("UPDATE invoices SET paid = 1 WHERE id = ?").bind(id).run();
    return context.text("paid");
  },
);

app.onError((error, context) => {
  if (error instanceof LockError && error.code === "invalid") {
    return context.text(error.message, 400);
  }
  if (error instanceof LockError && error.code === "busy") {
    return context.text("a payment is under way", 409, { "Retry-After": "1" });
  }
  console.error(error);
  return context.text("something went wrong", 500);
});

export default app;
