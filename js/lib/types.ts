/// <reference lib="esnext.disposable" preserve="true" />

import type { Dialect, Fencing } from "./transaction/types.js";

/**
 * One name, or up to 1,000 that are taken all or none. A name is 1 to 1,024 bytes of text without
 * control characters, and does not start with `-`.
 */
export type LockNames = string | readonly string[];

/** An exclusive lock has one holder. A shared one has several, and keeps exclusive ones out. */
export type LockMode = "exclusive" | "shared";

/** How to ask for a lock. Milliseconds are rounded up to whole ones. */
export interface LockOptions {
  /** The default is `"exclusive"`. Spin, pub/sub and Redlock have no other. */
  mode?: LockMode | undefined;
  /** Gives `null` for a busy lock, at once or after `waitMs`. */
  ifAvailable?: boolean | undefined;
  /** Takes the lock from its holders, ahead of those who wait. Not on spin, pub/sub or Redlock. */
  steal?: boolean | undefined;
  /** Ends the wait, which then rejects with the signal's reason. It is ignored after the grant. */
  signal?: AbortSignal | undefined;
  /** Rejects with `busy` after this long. There is no limit by default, and 0 tries once. */
  waitMs?: number | undefined;
  /** How long the lock outlives a holder that has died: 10 ms to 30 days, 10,000 by default. */
  leaseMs?: number | undefined;
  /** Whether to renew the lease each time a third of it has passed. The default is `true`. */
  renew?: boolean | undefined;
  /** Makes a semaphore of up to this many holders, 1 to 10,000. Not on spin, pub/sub or Redlock. */
  permits?: number | undefined;
  /** Stops renewing this long after the grant, so that a holder that hangs cannot keep the lock. */
  maxHoldMs?: number | undefined;
  /** What `inspect` shows of this holder: up to 1,024 bytes without control characters. */
  label?: string | undefined;
}

/** How to stand for leader. */
export interface LeadOptions extends Pick<LockOptions, "leaseMs" | "maxHoldMs" | "label"> {
  /** Withdraws the candidate. While it leads, this aborts `lock.signal` too. */
  signal?: AbortSignal | undefined;
}

/** How to run a job once. */
export interface OnceOptions extends Pick<
  LockOptions,
  "leaseMs" | "maxHoldMs" | "label" | "signal"
> {
  /** For how long the job counts as done, by the store's clock: 10 ms to 400 days. */
  keepMs: number;
  /**
   * Waits this long for a runner, and takes over if it fails. If it is then still running, the
   * call rejects with `busy`. By default there is no wait.
   */
  waitMs?: number | undefined;
}

/** Whether this call of `once` ran the job, and what that returned. */
export type Run<T> = { ran: true; value: T } | { ran: false };

/** What the work under a lock knows of it. */
export interface Lock {
  /** The name, or the first of {@link names}. */
  readonly name: string;
  /** Every name, once each and sorted. */
  readonly names: readonly string[];
  /** A permit of a semaphore counts as `"shared"`. */
  readonly mode: LockMode;
  /**
   * A safe integer, greater than that of every earlier grant of any of {@link names}. Hand it to
   * whatever the lock protects, so that it can refuse a holder that was paused. `null` on Redlock.
   */
  readonly fence: number | null;
  /** The same fence, by name. */
  readonly fences: Readonly<Record<string, number | null>>;
  /** Aborts, with a `lost` error, when the lease is lost. A release does not abort it. */
  readonly signal: AbortSignal;
  /** Whether the lock can still be counted on. Once false, it stays false. */
  readonly held: boolean;

  /** Makes the lease last at least this long from now. It never shortens or revives one. */
  extend(leaseMs: number): Promise<void>;

  /**
   * The statements that guard a transaction which an ORM or a driver owns. They need the table of
   * `Locks.schema`. It throws if the lock is lost or shared, or has no fence.
   */
  fencing(dialect: Dialect): Fencing;

  /**
   * Runs a callback that needs some of this lock's names, under this lease and with no call to the
   * store. Asking the client for them again would wait for this very lock. The callback has the
   * names to itself, so under a shared lock or a permit this rejects with `invalid`.
   */
  reenter<T>(names: LockNames, callback: (lock: Lock) => T): Promise<Awaited<T>>;
  /** With `mode: "shared"`, the callback may run under any lock on these names. */
  reenter<T>(
    names: LockNames,
    options: Pick<LockOptions, "mode">,
    callback: (lock: Lock) => T,
  ): Promise<Awaited<T>>;
}

/**
 * A lock that its holder must release or detach. Losing the last reference to it does neither.
 *
 * `await using` releases it at the end of the block, and throws only if the lease was lost.
 */
export interface AcquiredLock extends Lock, AsyncDisposable {
  /**
   * Releases the lock. It rejects with `lost` if the lock was not held to the end. After any other
   * error it can be called again; otherwise a second call does nothing.
   */
  release(): Promise<void>;

  /**
   * Stops renewing without releasing, and gives a string for `Locks.resume`. The first to resume
   * it holds the lock. It throws `lost` if the lock is not held.
   */
  detach(): string;
}

/** One client's locks, by name and then in call order. */
export interface LockSnapshot {
  held: LockInfo[];
  pending: LockInfo[];
}

/** A lock that a client holds or waits for. */
export interface LockInfo {
  name: string;
  mode: LockMode;
  /** The same for all locks of one client. */
  clientId: string;
}

/** The store's view of one name. */
export interface LockStatus {
  /** Empty if the lock is free. */
  holders: LockHolder[];
  /** How many wait. `null` on spin, pub/sub and Redlock, which keep no queue. */
  waiting: number | null;
}

/** One holder of a lock, on any client. */
export interface LockHolder {
  mode: LockMode;
  /** The size of the semaphore, or `null` if it is none. */
  permits: number | null;
  /** `null` on spin, pub/sub and Redlock. */
  fence: number | null;
  /** What is left of the lease. `null` for another program's key that never expires. */
  expiresInMs: number | null;
  /** How long ago it was granted the lock. `null` on spin, pub/sub and Redlock. */
  heldForMs: number | null;
  /** `null` if it gave none, and on spin, pub/sub and Redlock. */
  label: string | null;
}

/** As much of `fetch` as the client uses. */
export type Fetch = (url: string, init: RequestInit) => Promise<Response>;

/** Where a server is. Quotes and spaces around the URL and the token are dropped. */
export interface ServerOptions {
  /** An `https://` or `http://` address. */
  url: string;
  /** Sent as a bearer token. */
  token: string;
  /** Takes the place of the global `fetch`: for a service binding, a proxy or a test. */
  fetch?: Fetch | undefined;
}

/** A client of ioredis or node-redis, or one of `@upstash/redis`. Redis Cluster is refused. */
export type RedisClient =
  | { sendCommand(...args: never[]): unknown; duplicate(...args: never[]): unknown }
  | { evalsha(...args: never[]): unknown };

/** How locks are kept in Redis. */
export interface RedlockOptions {
  /** Starts every key, after the client's own `keyPrefix`. It is empty by default. */
  prefix?: string | undefined;
  /**
   * Sends scripts with Upstash's `allow-key-locking` flag, so that each locks its own keys and not
   * the whole database. Off by default, because Redis itself rejects the flag.
   */
  keyLocking?: boolean | undefined;
  /**
   * Takes locks even if Redis's `maxmemory-policy` lets it evict them. A lock that is evicted has
   * two holders, until the first one's next renewal.
   */
  allowEviction?: boolean | undefined;
}

/** One Redis database, and how locks are kept in it. */
export interface RedisOptions extends ServerOptions, RedlockOptions {
  /**
   * All users of a name must choose the same.
   *
   * - `"fair"`, the default: a queue, first come first served, with every option.
   * - `"spin"`: a polled key, which excludes `@upstash/lock` and node-redlock.
   * - `"pubsub"`: Redisson's lock, which excludes its `getLock`.
   */
  protocol?: "fair" | "spin" | "pubsub" | undefined;
}

/** A D1 binding, such as `env.DB`. */
export interface D1Binding {
  prepare(query: string): unknown;
  batch(statements: never[]): Promise<unknown>;
}

/** A Worker's `ctx`, or any host's means of letting work outlive a request. */
export interface RequestContext {
  waitUntil(promise: Promise<unknown>): void;
}
