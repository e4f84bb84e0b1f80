// What differs between Redis clients that keep a connection.

/** A client of the user's, which is never ours to connect, configure or close. */
export interface Driver {
  /** Where it connects, without a password. */
  readonly address: string;
  /** What the client puts before its keys. `send` does not, since locks name keys in other places too. */
  readonly keyPrefix: string;
  isReady(): boolean;
  /** Calls back when an attempt to connect has failed. Gives the means to stop listening. */
  onFailure(listener: (cause: unknown) => void): () => void;
  /** Changes whenever the client may have sent a command again by itself. */
  epoch(): unknown;
  /** Gives text as strings, and rejects with Redis's own words if Redis refused. */
  send(words: string[]): Promise<unknown>;
  /** Opens a connection of our own, which never reconnects and does not keep the process alive. */
  duplicate(onMessage: (channel: string, message: string) => void, onEnd: () => void): Subscriber;
}

export interface Subscriber {
  subscribe(channel: string): Promise<unknown>;
  unsubscribe(channel: string): Promise<unknown>;
  close(): void;
}

export function ignore(): void {}
