import {
  expect,
  oneOf,
  readFields,
  readName,
  readNames,
  readServer,
  readTerms,
  type Terms,
  wrongType,
} from "./arguments.js";
import { hasCode, LockError } from "./error.js";
import { OwnedLock, runUnder } from "./lock.js";
import type {
  AcquiredLock,
  D1Binding,
  Lock,
  LockNames,
  LockOptions,
  LockSnapshot,
  LockStatus,
  RedisOptions,
  RedlockOptions,
  RequestContext,
  ServerOptions,
} from "./types.js";
import { Client, type Grant } from "./wasm.js";

const SERVER_OPTIONS = ["url", "token", "fetch"];
const KEY_OPTIONS = ["prefix", "keyLocking"];

/**
 * A lock client: the Web Locks API, across machines.
 *
 * Making one sends nothing, and it may be shared by a whole process or by all requests of a
 * Worker. Tasks on one client exclude each other too.
 *
 * ```ts
 * const locks = Locks.fromEnv();
 * await locks.request("invoice:42", { waitMs: 5000 }, (lock) => sendInvoice(42, lock.fence));
 * ```
 */
export class Locks {
  readonly #client: Client;
  readonly #waitUntil: ((promise: Promise<unknown>) => void) | undefined;

  private constructor(client: Client, context?: RequestContext) {
    if (!(client instanceof Client)) {
      throw wrongType("a client is made by Locks.redis(), Locks.fromEnv() and their like");
    }
    this.#client = client;
    // A rejection is the caller's to handle, and the host would log it as uncaught.
    this.#waitUntil = context && ((promise) => context.waitUntil(promise.catch(() => undefined)));
  }

  /** Locks on Upstash Redis, or on any Redis behind its REST protocol. */
  static redis(options: RedisOptions): Locks {
    const fields = readFields(options, [...SERVER_OPTIONS, ...KEY_OPTIONS, "protocol"]);
    const protocol = oneOf("protocol", fields.protocol, ["fair", "spin", "pubsub"]);
    return new Locks(Client[protocol ?? "fair"](readServer(fields)));
  }

  /**
   * {@link Locks.redis} with `UPSTASH_REDIS_REST_URL` and `UPSTASH_REDIS_REST_TOKEN`.
   *
   * @param env Where to read them: `process.env` by default, and in a Worker its `env`.
   */
  static fromEnv(env?: object, options?: Omit<RedisOptions, "url" | "token">): Locks {
    const source = env ?? (globalThis as { process?: { env: object } }).process?.env;
    const read = (name: string): string => {
      const value = (source as Record<string, unknown> | undefined)?.[name];
      if (value) return expect(name, value, "string");
      const where = env ? "the object given to fromEnv" : "process.env (in a Worker, pass env)";
      throw new LockError("invalid", `${name} is not set in ${where}`);
    };
    return Locks.redis({
      ...readFields(options, [...KEY_OPTIONS, "protocol", "fetch"]),
      url: read("UPSTASH_REDIS_REST_URL"),
      token: read("UPSTASH_REDIS_REST_TOKEN"),
    });
  }

  /** Locks on a majority of three or more independent Redis databases. They have no fence. */
  static redlock(nodes: readonly ServerOptions[], options?: RedlockOptions): Locks {
    if (!Array.isArray(nodes)) throw wrongType("the nodes must be an array of { url, token }");
    const keys = readFields(options, KEY_OPTIONS);
    const servers = Array.from(nodes, (node) =>
      readServer({ ...keys, ...readFields(node, SERVER_OPTIONS) }),
    );
    return new Locks(Client.redlock(servers));
  }

  /** Locks in a D1 database, whose table `fencepost_locks` is created on first use. */
  static d1(database: D1Binding): Locks {
    return new Locks(Client.d1(database));
  }

  /** Locks kept by a deployed Fencepost Worker, in Durable Objects. */
  static service(options: ServerOptions): Locks {
    return new Locks(Client.service(readServer(readFields(options, SERVER_OPTIONS))));
  }

  /** Locks that exclude only the users of this one client: for tests. */
  static memory(): Locks {
    return new Locks(Client.memory());
  }

  /**
   * The same client, for one request of a Worker. Its waits, callbacks and releases run under
   * `context.waitUntil`, so a caller that hangs up leaves no lock behind.
   *
   * ```ts
   * await locks.withContext(ctx).request("cart:7", checkOut);
   * ```
   */
  withContext(context: RequestContext): Locks {
    expect("the context's waitUntil", (context as Partial<RequestContext>)?.waitUntil, "function");
    return new Locks(this.#client, context);
  }

  /**
   * Waits for the lock, runs the callback, and releases the lock when the callback has ended.
   * It settles as the callback did, unless the lease was lost meanwhile: it then still waits for
   * the callback, and rejects with `lost`.
   */
  request<T>(names: LockNames, callback: (lock: Lock) => T): Promise<Awaited<T>>;
  /** Waits for the lock with these options, runs the callback, and releases the lock. */
  request<T>(
    names: LockNames,
    options: LockOptions & { ifAvailable?: false | undefined },
    callback: (lock: Lock) => T,
  ): Promise<Awaited<T>>;
  /** With `ifAvailable`, the callback gets `null` if the lock is busy. */
  request<T>(
    names: LockNames,
    options: LockOptions,
    callback: (lock: Lock | null) => T,
  ): Promise<Awaited<T>>;
  request(names: unknown, ...rest: unknown[]): Promise<unknown> {
    const [options, callback] = rest.length < 2 ? [undefined, rest[0]] : rest;
    const outcome = this.#request(names, options, callback as (lock: Lock | null) => unknown);
    this.#waitUntil?.(outcome);
    return outcome;
  }

  /**
   * Waits for the lock, and leaves releasing it to the caller.
   *
   * ```ts
   * await using lock = await locks.acquire("invoice:42");
   * ```
   */
  acquire(
    names: LockNames,
    options?: LockOptions & { ifAvailable?: false | undefined },
  ): Promise<AcquiredLock>;
  /** With `ifAvailable`, it gives `null` if the lock is busy. */
  acquire(names: LockNames, options: LockOptions): Promise<AcquiredLock | null>;
  async acquire(names: unknown, options?: unknown): Promise<AcquiredLock | null> {
    const own = (grant: Grant | null): AcquiredLock | null => grant && new OwnedLock(grant);
    return await this.#whenGranted(readNames(names), readTerms(options), own);
  }

  /**
   * Takes over a lock from {@link AcquiredLock.detach}, with a fresh lease of its original length.
   * It rejects with `lost` if the lock has run out.
   */
  async resume(lease: string): Promise<AcquiredLock> {
    const text = expect("the lease", lease, "string");
    return new OwnedLock(await this.#client.resume(text, this.#waitUntil));
  }

  /** What this client holds and waits for. It asks the store nothing. */
  async query(): Promise<LockSnapshot> {
    const snapshot: LockSnapshot = { held: [], pending: [] };
    for (const { name, mode, isHeld } of await this.#client.query()) {
      snapshot[isHeld ? "held" : "pending"].push({ name, mode, clientId: this.#client.id() });
    }
    return snapshot;
  }

  /** The store's view of a name: its holders on all clients, and how many wait. */
  async inspect(name: string): Promise<LockStatus> {
    return await this.#client.inspect(readName(name));
  }

  /**
   * Rejects every wait and every later request with `cancelled`, and stops renewing. Holders are
   * told that their lease is lost; each lock stays taken until it is released or runs out.
   * An idle client needs no closing.
   */
  async close(): Promise<void> {
    await this.#client.close();
  }

  async #request(
    names: unknown,
    options: unknown,
    callback: (lock: Lock | null) => unknown,
  ): Promise<unknown> {
    expect("the callback", callback, "function");
    return await this.#whenGranted(readNames(names), readTerms(options), (grant) =>
      grant ? runUnder(grant, callback) : callback(null),
    );
  }

  /** Calls `use` in the same step as the last look at the signal, so no abort falls between. */
  async #whenGranted<T>(
    names: string[],
    terms: Terms,
    use: (grant: Grant | null) => T,
  ): Promise<T> {
    const { signal } = terms;
    signal?.throwIfAborted();
    let cancel = (): void => undefined;
    const cancelled = signal && new Promise<void>((resolve) => (cancel = () => resolve()));
    signal?.addEventListener("abort", cancel);
    let grant: Grant | undefined;
    try {
      grant = await this.#client.acquire(names, terms, this.#waitUntil, cancelled);
    } catch (error) {
      signal?.throwIfAborted();
      if (!(terms.ifAvailable && hasCode(error, "busy"))) throw error;
    } finally {
      signal?.removeEventListener("abort", cancel);
      cancel();
    }
    if (signal?.aborted) {
      grant?.release().catch(() => undefined);
      throw signal.reason;
    }
    return use(grant ?? null);
  }
}
