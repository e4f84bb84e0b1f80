// A cron job that must not overlap: a run that finds the last one still going does nothing.
import { Locks } from "fencepost";

interface Env {
  DB: D1Database;
  PARTNER_URL: string;
}

export default {
  async scheduled(_controller, env): Promise<void> {
    await Locks.d1(env.DB).request("send-invoices", { ifAvailable: true }, async (lock) => {
      if (lock) await sendInvoices(env, lock.signal);
      else console.log("The last run is still going.");
    });
  },
} satisfies ExportedHandler<Env>;

async function sendInvoices(env: Env, signal: AbortSignal): Promise<void> {
  const unsent = env.DB.prepare("SELECT id FROM invoices WHERE NOT sent");
  for (const [id] of await unsent.raw<[string]>()) {
    // If the lease is lost, the signal stops this run and leaves the rest to the next.
    const reply = await fetch(`${env.PARTNER_URL}/mail`, { method: "POST", body: id, signal });
    if (!reply.ok) throw new Error(`invoice ${id} was refused: ${reply.status}`);
    await env.DB.prepare("UPDATE invoices SET sent = 1 WHERE id = ?").bind(id).run();
  }
}
