import { once } from "node:events";
import { connect } from "node:net";

export interface Reply<Body = unknown> {
  status: number;
  headers: Headers;
  /** Parsed if it is JSON, else the text. */
  body: Body;
}

interface Page<Item> {
  items: Item[];
  next: string | null;
}

type HeaderValues = Record<string, string>;

/** A client of the HTTP API, or of a gateway, that treats no status as an error. */
export class Api {
  readonly url: string;
  readonly token: string | undefined;

  constructor(url: string, token?: string) {
    this.url = url;
    this.token = token;
  }

  /** A string or bytes are sent as they are, any other body as JSON. */
  async request<Body>(
    method: string,
    path: string,
    body?: unknown,
    headers: HeaderValues = {},
  ): Promise<Reply<Body>> {
    const sent = new Headers(this.token ? { authorization: `Bearer ${this.token}` } : {});
    if (body !== undefined) sent.set("content-type", "application/json");
    for (const [name, value] of Object.entries(headers)) sent.set(name, value);
    const isRaw = typeof body === "string" || body instanceof Uint8Array;
    const response = await fetch(this.url + path, {
      method,
      headers: sent,
      body: isRaw ? body : JSON.stringify(body),
    });
    const text = await response.text();
    const isJson = text !== "" && response.headers.get("content-type")?.includes("json");
    const parsed = (isJson ? JSON.parse(text) : text) as Body;
    return { status: response.status, headers: response.headers, body: parsed };
  }

  get<Body>(path: string, headers?: HeaderValues): Promise<Reply<Body>> {
    return this.request("GET", path, undefined, headers);
  }

  post<Body>(path: string, body?: unknown, headers?: HeaderValues): Promise<Reply<Body>> {
    return this.request("POST", path, body, headers);
  }

  put<Body>(path: string, body?: unknown, headers?: HeaderValues): Promise<Reply<Body>> {
    return this.request("PUT", path, body, headers);
  }

  /** Every item of a list, page by page. */
  async listAll<Item>(path: string, limit = 1000): Promise<Item[]> {
    const items: Item[] = [];
    for (let cursor: string | null = ""; cursor !== null;) {
      const page: Reply<Page<Item>> = await this.get(`${path}?limit=${limit}&cursor=${cursor}`);
      if (page.status !== 200) throw new Error(`${path}: ${JSON.stringify(page.body)}`);
      items.push(...page.body.items);
      cursor = page.body.next;
    }
    return items;
  }

  /** Sends a POST on a connection of its own, and gives the function that resets it. */
  async postAndHold(
    path: string,
    value: unknown = {},
    headers: HeaderValues = {},
  ): Promise<() => Promise<unknown>> {
    const lines = Object.entries(headers).map(([name, text]) => `${name}: ${text}\r\n`);
    const { hostname, port, host } = new URL(this.url);
    const body = JSON.stringify(value);
    const socket = connect(Number(port), hostname);
    await once(socket, "connect");
    socket.write(
      `POST ${path} HTTP/1.1\r\nhost: ${host}\r\nauthorization: Bearer ${this.token}\r\n` +
        `${lines.join("")}content-length: ${body.length}\r\n\r\n${body}`,
    );
    return () => once(socket.resetAndDestroy(), "close");
  }

  /** Opens a sandbox, on D1 unless the settings say otherwise, and gives its client. */
  async sandbox(settings: Record<string, unknown>): Promise<Api> {
    const reply = await this.post<{ token: string }>("/v1/sandboxes", {
      database: "d1",
      ...settings,
    });
    if (reply.status !== 201) throw new Error(`no sandbox: ${JSON.stringify(reply.body)}`);
    return new Api(this.url, reply.body.token);
  }
}
