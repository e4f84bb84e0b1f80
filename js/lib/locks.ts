import {
  expect,
  oneOf,
  readFields,
  readName,
  readNames,
  readServer,
  readTerms,
  wrongType,
} from "./arguments.js";
import type { LibsqlClient, NeonFunction, PgPool, PostgresJs } from "./drivers.js";
import { LockError, retraced } from "./error.js";
import { type Backend, whenGranted } from "./granting.js";
import { hide } from "./hidden.js";
import { lead, once } from "./jobs.js";
import { OwnedLock, runUnder } from "./lock.js";
import { readRedisFields, readRedisServer } from "./redis/servers.js";
import { libsqlAdapter, postgresAdapter } from "./sql/adapter.js";
import { keptAlive } from "./task.js";
import { readDialect } from "./transaction/fencing.js";
import { transaction } from "./transaction/index.js";
import type { Database, Dialect, TransactionOf } from "./transaction/types.js";
import type {
  AcquiredLock,
  D1Binding,
  LeadOptions,
  Lock,
  LockNames,
  LockOptions,
  LockSnapshot,
  LockStatus,
  OnceOptions,
  RedisClient,
  RedisOptions,
  RedlockOptions,
  RequestContext,
  Run,
  ServerOptions,
} from "./types.js";
import { Client, type GrantHandle } from "./wasm.js";

const SERVER_OPTIONS = ["url", "token", "fetch"];
const KEY_OPTIONS = ["prefix", "keyLocking", "allowEviction"];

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
  declare private readonly backend: () => Backend;

  private constructor(client: Client, context?: RequestContext) {
    if (!(client instanceof Client)) {
      throw wrongType("a client is made by Locks.redis(), Locks.fromEnv() and their like");
    }
    const backend: Backend = {
      client,
      // A rejection is the caller's to handle, and the host would log it as uncaught.
      waitUntil: context && ((promise) => context.waitUntil(promise.catch(() => undefined))),
    };
    hide(this, "backend", backend);
  }

  /**
   * Locks in Redis, through a client of ioredis, node-redis or `@upstash/redis`, which stays yours
   * to close. Or through Upstash's REST protocol, given `{ url, token }`.
   */
  static redis(
    client: RedisClient | RedisOptions,
    options?: Omit<RedisOptions, keyof ServerOptions>,
  ): Locks {
    const fields = {
      ...readRedisFields(client, [...SERVER_OPTIONS, ...KEY_OPTIONS, "protocol"]),
      ...readFields(options, [...KEY_OPTIONS, "protocol"]),
    };
    const protocol = oneOf("protocol", fields.protocol, ["fair", "spin", "pubsub"]);
    return new Locks(retraced(() => Client[protocol ?? "fair"](readRedisServer(fields))));
  }

  /**
   * {@link Locks.redis} with `UPSTASH_REDIS_REST_URL` and `UPSTASH_REDIS_REST_TOKEN`, or else with
   * `KV_REST_API_URL` and `KV_REST_API_TOKEN`, as Vercel sets them.
   *
   * @param env Where to read them: `process.env` by default, and in a Worker its `env`.
   */
  static fromEnv(env?: object, options?: Omit<RedisOptions, "url" | "token">): Locks {
    const source = env ?? (globalThis as { process?: { env: object } }).process?.env;
    const variables = Object(source) as Record<string, unknown>;
    const read = (name: string, alternative = ""): string => {
      if (variables[name]) return expect(name, variables[name], "string");
      const where = env ? "the object given to fromEnv" : "process.env (in a Worker, pass env)";
      throw new LockError("invalid", `${name} is not set in ${where}${alternative}`);
    };
    // Both come from one pair, so that no token goes to another database's address.
    const isVercel = !variables.UPSTASH_REDIS_REST_URL && variables.KV_REST_API_URL;
    const start = isVercel ? "KV_REST_API" : "UPSTASH_REDIS_REST";
    return Locks.redis({
      ...readFields(options, [...KEY_OPTIONS, "protocol", "fetch"]),
      url: read(`${start}_URL`, ", nor is KV_REST_API_URL"),
      token: read(`${start}_TOKEN`),
    });
  }

  /** Locks on a majority of three or more independent Redis databases. They have no fence. */
  static redlock(nodes: readonly (RedisClient | ServerOptions)[], options?: RedlockOptions): Locks {
    if (!Array.isArray(nodes)) {
      throw wrongType("the nodes must be an array of Redis clients, or of { url, token }");
    }
    const keys = readFields(options, KEY_OPTIONS);
    const servers = Array.from(nodes, (node) =>
      readRedisServer({ ...keys, ...readRedisFields(node, SERVER_OPTIONS) }),
    );
    return new Locks(retraced(() => Client.redlock(servers)));
  }

  /**
   * Locks in PostgreSQL, through pg's `Pool`, postgres.js or Neon's HTTP function, which stays yours
   * to close. The table `fencepost_locks` is created on first use.
   */
  static postgres(client: PgPool | PostgresJs | NeonFunction): Locks {
    return new Locks(Client.sql(postgresAdapter(client)));
  }

  /**
   * Locks in Turso or a SQLite file, through `@libsql/client`, which stays yours to close. The table
   * `fencepost_locks` is created on first use.
   */
  static libsql(client: LibsqlClient): Locks {
    return new Locks(Client.sql(libsqlAdapter(client)));
  }

  /** Locks in a D1 database, whose table `fencepost_locks` is created on first use. */
  static d1(database: D1Binding): Locks {
    return new Locks(retraced(() => Client.d1(database)));
  }

  /** Locks kept by a deployed Fencepost Worker, in Durable Objects. */
  static service(options: ServerOptions): Locks {
    return new Locks(
      retraced(() => Client.service(readServer(readFields(options, SERVER_OPTIONS)))),
    );
  }

  /** Locks that exclude only the users of this one client: for tests. */
  static memory(): Locks {
    return new Locks(Client.memory());
  }

  /** The statement that creates `fencepost_fences`, for those who run their own migrations. */
  static schema(dialect: Dialect): string {
    return Client.schema(readDialect(dialect));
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
    return new Locks(this.backend().client, context);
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
    return this.section(request(this.backend(), names, options, callback as () => unknown));
  }

  /**
   * Takes the lock, runs the callback in a transaction, commits, and then releases. A holder that
   * has been overtaken commits nothing. It resolves only if the commit stands; `lost` means that
   * nothing was committed, and `outcome_unknown` that the commit got no reply.
   *
   * ```ts
   * await locks.transaction("seat:A1", pool, async (tx) => {
   *   const taken = await tx.query("SELECT 1 FROM bookings WHERE seat = 'A1'");
   *   if (taken.rowCount === 0) await tx.query("INSERT INTO bookings VALUES ('A1')");
   * });
   * ```
   */
  transaction<D extends Database, T>(
    names: LockNames,
    database: D,
    callback: (tx: TransactionOf<D>, lock: Lock) => T,
  ): Promise<Awaited<T>>;
  /** The lock must be exclusive. A busy one rejects with `busy`, even with `ifAvailable`. */
  transaction<D extends Database, T>(
    names: LockNames,
    database: D,
    options: Omit<LockOptions, "mode" | "permits"> & { mode?: "exclusive" | undefined },
    callback: (tx: TransactionOf<D>, lock: Lock) => T,
  ): Promise<Awaited<T>>;
  transaction(names: unknown, database: unknown, ...rest: unknown[]): Promise<unknown> {
    const [options, callback] = rest.length < 2 ? [undefined, rest[0]] : rest;
    const work = callback as () => unknown;
    return this.section(transaction(this.backend(), names, database, options, work));
  }

  /**
   * Runs the callback, unless someone is running it under this name or finished it within `keepMs`.
   * If it throws, or its process dies, a later call runs it again, so work that was partly done
   * can be repeated.
   *
   * ```ts
   * const run = await locks.once(`report:${day}`, { keepMs: 86_400_000 }, () => send(day));
   * ```
   */
  once<T>(
    name: string,
    options: OnceOptions,
    callback: (lock: Lock) => T,
  ): Promise<Run<Awaited<T>>> {
    return this.section(once(this.backend(), name, options, callback));
  }

  /**
   * Waits for the name and runs the callback, which should end when `lock.signal` aborts. It stands
   * again after a loss or an outage. It settles as the callback did if that ended while it led, and
   * otherwise gives `undefined` once `signal` has aborted.
   */
  lead<T>(
    name: string,
    options: LeadOptions,
    callback: (lock: Lock) => T,
  ): Promise<Awaited<T> | undefined>;
  /** Leads with no signal to stop it. */
  lead<T>(name: string, callback: (lock: Lock) => T): Promise<Awaited<T>>;
  lead(name: unknown, ...rest: unknown[]): Promise<unknown> {
    const [options, callback] = rest.length < 2 ? [undefined, rest[0]] : rest;
    return this.section(lead(this.backend(), name, options, callback as () => unknown));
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
    const own = (grant: GrantHandle | null): AcquiredLock | null => grant && new OwnedLock(grant);
    return await whenGranted(this.backend(), readNames(names), readTerms(options), own);
  }

  /**
   * Takes over a lock from {@link AcquiredLock.detach}, with a fresh lease of its original length.
   * It rejects with `lost` if the lock has run out, or the string was resumed before.
   */
  async resume(lease: string): Promise<AcquiredLock> {
    const text = expect("the lease", lease, "string");
    return new OwnedLock(await this.backend().client.resume(text, this.backend().waitUntil));
  }

  /** What this client holds and waits for. It asks the store nothing. */
  async query(): Promise<LockSnapshot> {
    const snapshot: LockSnapshot = { held: [], pending: [] };
    for (const { name, mode, isHeld } of await this.backend().client.query()) {
      snapshot[isHeld ? "held" : "pending"].push({
        name,
        mode,
        clientId: this.backend().client.id(),
      });
    }
    return snapshot;
  }

  /** The store's view of a name: its holders on all clients, and how many wait. */
  async inspect(name: string): Promise<LockStatus> {
    return await this.backend().client.inspect(readName(name));
  }

  /**
   * The names that are held or waited for, on all clients, sorted. Spin, pub/sub, Redlock and a
   * Worker's service cannot tell, and reject with `unsupported`.
   */
  async list(options?: { prefix?: string | undefined }): Promise<string[]> {
    const { prefix = "" } = readFields(options, ["prefix"]);
    return await this.backend().client.list(expect("prefix", prefix, "string"));
  }

  /**
   * Rejects every wait and every later request with `cancelled`, and stops renewing. Holders are
   * told that their lease is lost; each lock stays taken until it is released or runs out.
   * An idle client needs no closing.
   */
  async close(): Promise<void> {
    await this.backend().client.close();
  }

  /** Runs a whole section under the context's `waitUntil`. */
  private section<T>(outcome: Promise<T>): Promise<T> {
    return keptAlive(outcome, this.backend().waitUntil);
  }
}

async function request(
  backend: Backend,
  names: unknown,
  options: unknown,
  callback: (lock: Lock | null) => unknown,
): Promise<unknown> {
  expect("the callback", callback, "function");
  return await whenGranted(backend, readNames(names), readTerms(options), (grant) =>
    grant ? runUnder(grant, callback) : callback(null),
  );
}
