import { type Driver, ignore } from "./driver.js";

type Listener = (message: string, channel: string) => void;

/** As much of node-redis's client as is used. */
export interface NodeRedis {
  constructor: { errorMonitor: symbol };
  options?: {
    socket?: { host?: string; port?: number; path?: string };
    database?: number;
    keyPrefix?: { toString(): string };
    legacyMode?: boolean;
  };
  isOpen: boolean;
  isReady: boolean;
  sendCommand(words: string[], options: object): Promise<unknown>;
  duplicate(options: object): NodeRedis;
  connect(): Promise<unknown>;
  subscribe(channel: string, listener: Listener): Promise<unknown>;
  unsubscribe(channel: string): Promise<unknown>;
  unref(): void;
  /** From version 5 on, in place of `disconnect`. */
  destroy?(): void;
  disconnect(): Promise<void>;
  on(event: string | symbol, listener: (cause: unknown) => void): void;
  off(event: symbol, listener: (cause: unknown) => void): void;
}

/** Overrules the client's own defaults, which could give buffers or reverse a batch. */
const COMMAND_OPTIONS = { typeMapping: {}, asap: false };

export function nodeRedis(client: NodeRedis): Driver {
  const { socket, database, keyPrefix } = client.options ?? {};
  const { host = "localhost", port = 6379, path } = socket ?? {};
  return {
    address: `${path || `${host}:${port}`}/${database ?? 0}`,
    keyPrefix: String(keyPrefix ?? ""),
    isReady: () => client.isReady && client.isOpen,
    // The monitor sees errors without counting as their handler.
    onFailure(listener) {
      const { errorMonitor } = client.constructor;
      client.on(errorMonitor, listener);
      return () => client.off(errorMonitor, listener);
    },
    // It fails what was unanswered, and resends nothing.
    epoch: ignore,
    send: (words) => client.sendCommand(words, COMMAND_OPTIONS),
    duplicate(onMessage, onEnd) {
      const twin = client.duplicate({
        socket: { ...socket, reconnectStrategy: false, socketTimeout: undefined },
        clientSideCache: undefined,
        pingInterval: undefined,
      });
      const listener: Listener = (message, channel) => onMessage(channel, message);
      const destroy = async (): Promise<void> =>
        await (twin.destroy ? twin.destroy() : twin.disconnect());
      twin.on("error", onEnd);
      twin.unref();
      const connected = twin.connect();
      // Before version 6, a client that is closed while its socket opens goes on to connect.
      const opened = new Promise((resolve) => twin.on("connect", resolve));
      return {
        subscribe: (channel) => connected.then(() => twin.subscribe(channel, listener)),
        unsubscribe: (channel) => connected.then(() => twin.unsubscribe(channel)),
        close: () => void Promise.race([opened, connected]).then(destroy, destroy).catch(ignore),
      };
    },
  };
}
