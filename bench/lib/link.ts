import { once } from "node:events";
import { Worker as Thread } from "node:worker_threads";

/** What crossed a link. */
export interface Traffic {
  httpRequests: number;
}

/**
 * The way to a server, with a delay in both directions. It runs on a thread of its own, so that
 * busy clients do not make it slower.
 */
export class Link {
  readonly url: string;
  readonly #thread: Thread;

  private constructor(url: string, thread: Thread) {
    this.url = url;
    this.#thread = thread;
  }

  static async start(serverUrl: string): Promise<Link> {
    const thread = new Thread(new URL("link-thread.ts", import.meta.url), {
      workerData: serverUrl,
    });
    const [url] = await once(thread, "message");
    return new Link(url, thread);
  }

  /** Sets the delay, and starts counting afresh. */
  async reset(roundTripMs: number): Promise<void> {
    await this.#ask(roundTripMs);
  }

  /** What has crossed since the last reset. */
  traffic(): Promise<Traffic> {
    return this.#ask(null);
  }

  async stop(): Promise<void> {
    await this.#thread.terminate();
  }

  async #ask(roundTripMs: number | null): Promise<Traffic> {
    this.#thread.postMessage(roundTripMs);
    const [traffic] = await once(this.#thread, "message");
    return traffic;
  }
}
