import { LockError } from "./error.js";
import type { Fetch } from "./types.js";

/** Node's codes for a request that never left. Other hosts do not tell that from a lost reply. */
export const NEVER_SENT = ["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN", "UND_ERR_CONNECT_TIMEOUT"];

/** One POST request, driven by `src/fetch.rs`. Nothing here may throw into WebAssembly. */
export class Exchange {
  status = 0;
  /** The reply's value of the wanted header. */
  header: string | undefined;
  readonly #fetch: Fetch | undefined;
  readonly #url: string;
  readonly #body: string;
  readonly #wantedHeader: string;
  readonly #headers: Record<string, string> = {};
  #controller: AbortController | undefined;
  #reader: ReadableStreamDefaultReader<Uint8Array> | undefined;

  constructor(customFetch: Fetch | undefined, url: string, body: string, wantedHeader: string) {
    this.#fetch = customFetch;
    this.#url = url;
    this.#body = body;
    this.#wantedHeader = wantedHeader;
  }

  setHeader(name: string, value: string): void {
    this.#headers[name] = value;
  }

  /** Sends the request, and gives the whole reply. */
  async text(): Promise<string> {
    try {
      return await (await this.#send()).text();
    } catch (error) {
      throw failure(this.#url, error);
    } finally {
      // There is nothing left to abort, and aborting is slow.
      this.#controller = undefined;
    }
  }

  /** Sends the request, and leaves the reply to `read`. */
  async open(): Promise<void> {
    try {
      this.#reader = (await this.#send()).body?.getReader();
    } catch (error) {
      throw failure(this.#url, error);
    }
  }

  async read(): Promise<Uint8Array | undefined> {
    return (await this.#reader?.read().catch(() => undefined))?.value;
  }

  abort(): void {
    this.#reader?.cancel().catch(() => undefined);
    this.#controller?.abort();
  }

  async #send(): Promise<Response> {
    this.#controller = new AbortController();
    const response = await (this.#fetch ?? fetch)(this.#url, {
      method: "POST",
      headers: this.#headers,
      body: this.#body,
      signal: this.#controller.signal,
      // A redirect would turn the POST into a GET. With these two, Node also spares itself a copy
      // of the request. workerd lacks "error".
      redirect: IS_WORKERD ? "manual" : "error",
      window: null,
      // workerd throws on this option at compatibility dates before its `Request` had it.
      ...(IS_WORKERD && !("cache" in Request.prototype) ? {} : { cache: "no-store" }),
    });
    this.status = Number(response.status);
    this.header = response.headers.get(this.#wantedHeader)?.toString();
    return response;
  }
}

function failure(url: string, thrown: unknown): LockError {
  if (!URL.canParse(url)) return new LockError("invalid", "the URL's host or port is malformed");
  // Node says only "fetch failed", and keeps the reason in the cause. Under Jest it is no `Error`.
  const cause = (thrown as Error | undefined)?.cause || thrown;
  const { code, message } = Object(cause) as { code?: unknown; message?: unknown };
  const reason = [message, code, cause].find((text) => text && typeof text === "string");
  return new LockError(
    NEVER_SENT.includes(code as string) ? "unavailable" : "outcome_unknown",
    String(reason ?? "fetch failed"),
  );
}
