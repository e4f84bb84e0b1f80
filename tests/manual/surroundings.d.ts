// What the manual's TypeScript takes for granted. A snippet's own declarations come before these.
import type { Locks as Client } from "fencepost";

declare global {
  const Locks: typeof Client;
  const locks: Client;
  const invoice: number;
  const day: string;
  const signal: AbortSignal;
  const env: Cloudflare.Env;
  const message: Message<{ lease: string }>;

  type Protection = { fence: number | null; signal: AbortSignal };
  function pay(invoice: number, protection: Protection | Protection["fence"]): Promise<string>;
  function sendInvoice(invoice: number, protection: Protection): Promise<void>;
  function send(day: string): Promise<string>;
  function scheduleJobs(protection: Protection): Promise<void>;
  function checkOut(request: Request): Promise<Response>;

  namespace Cloudflare {
    interface Env {
      UPSTASH_REDIS_REST_URL: string;
      UPSTASH_REDIS_REST_TOKEN: string;
      DB: D1Database;
      QUEUE: Queue<{ lease: string }>;
    }
  }
}
