import { type Driver, ignore } from "./driver.js";

interface Host {
  host?: string;
  port?: number;
}

type Method = (this: object) => { args: string[] };

/** As much of ioredis's `Redis` as is used. */
export interface Ioredis {
  options: Host & {
    path?: string;
    db?: number;
    name?: string;
    sentinels?: Host[] | null;
    keyPrefix?: { toString(): string };
  };
  status: string;
  stream?: { unref?(): void };
  createBuiltinCommand(name: string): { string: Method };
  sendCommand(command: object): Promise<unknown>;
  duplicate(options: object): Ioredis;
  subscribe(channel: string): Promise<unknown>;
  unsubscribe(channel: string): Promise<unknown>;
  disconnect(): void;
  on(event: string, listener: (first: string, second: string) => void): void;
  off(event: string, listener: () => void): void;
}

const SUBSCRIBER_OPTIONS = {
  lazyConnect: true,
  enableOfflineQueue: true,
  enableReadyCheck: false,
  retryStrategy: null,
  sentinelRetryStrategy: null,
  // Otherwise a silent server keeps the socket, and a timer the process, for two seconds.
  disconnectTimeout: 0,
  // It is meant for replies, and a subscriber is rightly silent.
  socketTimeout: undefined,
};

export function ioredis(client: Ioredis): Driver {
  const methods: Record<string, Method> = {};
  // A method that is called on this only makes its command: with no prefix, and in no pipeline.
  const plain = { options: {}, sendCommand: (command: object) => command };
  const { path, db, name, sentinels, keyPrefix } = client.options;
  const { host, port } = sentinels?.[0] ?? client.options;
  return {
    address: `${path || `${host}:${port}`}${sentinels ? `/${name}` : ""}/${db ?? 0}`,
    keyPrefix: String(keyPrefix ?? ""),
    isReady: () => client.status === "ready",
    // A listener for "error" would give the cause, but would also hide it from the user.
    onFailure(listener) {
      const failed = (): void => listener("ioredis is reconnecting");
      client.on("reconnecting", failed);
      return () => client.off("reconnecting", failed);
    },
    // On a new socket it resends whatever was unanswered on the last.
    epoch: () => client.stream,
    send(words) {
      const name = words.shift() as string;
      methods[name] ??= client.createBuiltinCommand(name.toLowerCase()).string;
      const command = methods[name].call(plain);
      // Given to the method, they would be flattened and converted one by one.
      command.args = words;
      return client.sendCommand(command);
    },
    duplicate(onMessage, onEnd) {
      const twin = client.duplicate(SUBSCRIBER_OPTIONS);
      twin.on("error", ignore);
      twin.on("connect", () => twin.stream?.unref?.());
      twin.on("message", onMessage);
      twin.on("end", onEnd);
      return {
        subscribe: (channel) => twin.subscribe(channel),
        unsubscribe: (channel) => twin.unsubscribe(channel),
        close: () => twin.disconnect(),
      };
    },
  };
}
