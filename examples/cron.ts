// A cron job that runs once for each tick, however many instances start it, and never overlaps.
import { Locks } from "fencepost";

interface Env {
  DB: D1Database;
  PARTNER_URL: string;
}

const DAY_MS = 86_400_000;

export default {
  async scheduled({ scheduledTime }, env): Promise<void> {
    const locks = Locks.d1(env.DB);
    // A lock alone would not do: an instance that starts a moment late finds it free again.
    const tick = Math.floor(scheduledTime / 60_000);
    await locks.once(`send-invoices:${tick}`, { keepMs: DAY_MS }, () =>
      locks.request("send-invoices", { ifAvailable: true }, async (lock) => {
        if (lock) await sendInvoices(env, lock.signal);
        else console.log("The run of an earlier tick is still going.");
      }),
    );
  },
} satisfies ExportedHandler<Env>;

async function sendInvoices(env: Env, signal: AbortSignal): Promise<void> {
  const unsent = env.DB.prepare("SELECT id FROM invoices WHERE NOT sent");
  for (const [id] of await unsent.raw<[string]>()) {
    // After a crash between the mail and the update, the key keeps the next run from mailing twice.
    const headers = { "Idempotency-Key": `mail-${encodeURIComponent(id)}` };
    // If the lease is lost, the signal stops this run and leaves the rest to the next.
    const request = { method: "POST", headers, body: id, signal };
    const reply = await fetch(`${env.PARTNER_URL}/mail`, request);
    if (!reply.ok) throw new Error(`mailing invoice ${id} failed: ${reply.status}`);
    await env.DB.prepare("UPDATE invoices SET sent = 1 WHERE id = ?").bind(id).run();
  }
}
