import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

import { reset } from "./reset.ts";

type Direction = "requests" | "replies";
type Matcher = (request: Buffer) => boolean;

export interface Hold {
  /** Resolves once a connection is being held. */
  reached: Promise<void>;
  release(): void;
}

/** Stands between clients and a local server, to slow the way down or to cut it. */
export class TcpProxy {
  /** The server's URL, with the proxy's port. */
  url = "";
  port = 0;
  /** Added in each direction, so a round trip takes twice this longer. */
  delayMs = 0;
  /** While set, new connections are reset. */
  isRefusing = false;
  connectionsAccepted = 0;
  connectionsOpen = 0;
  /** Sees the bytes that clients send, as they arrive. */
  onRequest: ((request: Buffer) => void) | undefined;
  readonly #sockets = new Set<Socket>();
  readonly #listener = createServer({ noDelay: true, allowHalfOpen: true });
  #dropsRequest: Matcher | undefined;
  #dropsReplyTo: Matcher | undefined;
  #holds: { direction: Direction; matches: Matcher; start(): Promise<void> } | undefined;

  static async start(serverUrl: string, delayMs = 0): Promise<TcpProxy> {
    const proxy = new TcpProxy();
    const { port } = new URL(serverUrl);
    proxy.#listener.on("connection", (client) => proxy.#accept(client, Number(port)));
    await once(proxy.#listener.listen(0, "127.0.0.1"), "listening");
    proxy.port = (proxy.#listener.address() as AddressInfo).port;
    proxy.url = serverUrl.replace(`:${port}`, `:${proxy.port}`);
    proxy.delayMs = delayMs;
    return proxy;
  }

  /** Resets every open connection. */
  cut(): void {
    for (const socket of this.#sockets) reset(socket);
  }

  /** Delivers the next bytes from a client that match, and resets it in place of the reply. */
  dropNextReply(matches: Matcher): void {
    this.#dropsReplyTo = matches;
  }

  /** Resets the next client whose bytes match, without delivering them. */
  dropNextRequest(matches: Matcher): void {
    this.#dropsRequest = matches;
  }

  /** Stalls one direction of the next connection whose client sends bytes that match, from there on. */
  hold(direction: Direction, matches: Matcher): Hold {
    let release = (): void => {};
    const released = new Promise<void>((resolve) => (release = resolve));
    const reached = new Promise<void>((resolve) => {
      const start = (): Promise<void> => {
        this.#holds = undefined;
        resolve();
        return released;
      };
      this.#holds = { direction, matches, start };
    });
    return { reached, release };
  }

  async stop(): Promise<void> {
    this.cut();
    await once(this.#listener.close(), "close");
  }

  #accept(client: Socket, port: number): void {
    if (this.isRefusing) return void reset(client);
    this.connectionsAccepted += 1;
    this.connectionsOpen += 1;
    const server = connect({ port, host: "127.0.0.1", noDelay: true, allowHalfOpen: true });
    server.on("close", () => (this.connectionsOpen -= 1));
    const gates = { requests: Promise.resolve(), replies: Promise.resolve() };
    client.on("data", (request: Buffer) => {
      this.onRequest?.(request);
      if (this.#dropsRequest?.(request)) {
        this.#dropsRequest = undefined;
        server.destroy();
        return void reset(client);
      }
      const hold = this.#holds;
      if (hold?.matches(request)) gates[hold.direction] = hold.start();
      if (!this.#dropsReplyTo?.(request)) return;
      this.#dropsReplyTo = undefined;
      server.prependOnceListener("data", () => reset(client));
    });
    this.#relay(client, server, () => gates.requests);
    this.#relay(server, client, () => gates.replies);
  }

  #relay(from: Socket, to: Socket, gate: () => Promise<void>): void {
    let previous = Promise.resolve();
    const inOrder = (step: () => void): void => {
      const due = this.delayMs > 0 ? sleep(this.delayMs) : undefined;
      previous = Promise.all([previous, due, gate()]).then(() => void (to.destroyed || step()));
    };
    this.#sockets.add(from);
    from.on("data", (bytes) => inOrder(() => to.write(bytes)));
    from.on("end", () => inOrder(() => to.end()));
    // "close" follows an error, and passes it on as a reset.
    from.on("error", () => {});
    from.on("close", () => {
      this.#sockets.delete(from);
      inOrder(() => to.writableEnded || reset(to));
    });
  }
}
