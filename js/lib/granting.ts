import { onAbort } from "./abort.js";
import type { Terms } from "./arguments.js";
import { hasCode } from "./error.js";
import type { Client, GrantHandle } from "./wasm.js";

/** A client in WebAssembly, and the request of a Worker that its tasks belong to. */
export interface Backend {
  client: Client;
  waitUntil: ((promise: Promise<unknown>) => void) | undefined;
}

/** Calls `use` in the same step as the last look at the signal, so no abort falls between. */
export async function whenGranted<T>(
  { client, waitUntil }: Backend,
  names: string[],
  terms: Terms,
  use: (grant: GrantHandle | null) => T,
): Promise<T> {
  const { signal } = terms;
  signal?.throwIfAborted();
  let cancel = (): void => undefined;
  const cancelled = signal && new Promise<void>((resolve) => (cancel = () => resolve()));
  const stopListening = onAbort(signal, cancel);
  let grant: GrantHandle | undefined;
  try {
    grant = await client.acquire(names, terms, waitUntil, cancelled);
  } catch (error) {
    signal?.throwIfAborted();
    if (!(terms.ifAvailable && hasCode(error, "busy"))) throw error;
  } finally {
    stopListening();
  }
  if (signal?.aborted) {
    grant?.release().catch(() => undefined);
    grant?.dispose();
    throw signal.reason;
  }
  return use(grant ?? null);
}
