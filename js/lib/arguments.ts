// Checks the types of arguments, and the rules that are the Web Locks API's own. The limits on
// names, leases and URLs are the core's.

import { LockError } from "./error.js";
import type { Fetch, LockMode } from "./types.js";

/** A request's options, with their defaults. */
export interface Terms {
  shared: boolean;
  permits: number | undefined;
  ifAvailable: boolean;
  steal: boolean;
  signal: AbortSignal | undefined;
  waitMs: number;
  leaseMs: number | undefined;
  renew: boolean;
  maxHoldMs: number | undefined;
  label: string | undefined;
  /** Makes it the first half of `once`. */
  keepMs?: number;
  /** Makes it a candidate of `lead`. */
  stands?: boolean;
}

/** A server's options, with their defaults. */
export interface Server {
  url: string;
  token: string;
  prefix: string;
  keyLocking: boolean;
  allowEviction: boolean;
  fetch: Fetch | undefined;
  /** Carries the commands in place of REST. `url` then only names the server. */
  adapter?: object | undefined;
}

type Fields = Record<string, unknown>;

interface Types {
  boolean: boolean;
  function: (...args: never[]) => unknown;
  number: number;
  string: string;
}

const REQUEST_OPTIONS = [
  "mode",
  "ifAvailable",
  "steal",
  "signal",
  "waitMs",
  "leaseMs",
  "renew",
  "permits",
  "maxHoldMs",
  "label",
];

export function readNames(names: unknown): string[] {
  return Array.isArray(names) ? Array.from(names, readName) : [readName(names)];
}

/** The Web Locks API would also make a name of `undefined`, and every such mistake would share it. */
export function readName(value: unknown): string {
  const isNumeric = typeof value === "bigint" || Number.isFinite(value);
  const name = isNumeric ? String(value) : expect("a lock name", value, "string");
  if (name.startsWith("-")) throw notSupported('a lock name must not start with "-"');
  // Encoding would turn different names into the same one.
  if (/\p{Surrogate}/u.test(name)) throw invalid("a lock name must not hold a lone surrogate");
  return name;
}

export function readTerms(options: unknown): Terms {
  const fields = readFields(options, REQUEST_OPTIONS);
  const { signal } = fields;
  const mode = readMode(fields);
  const permits = readPermits(fields.permits);
  const [ifAvailable, steal] = [Boolean(fields.ifAvailable), Boolean(fields.steal)];
  if (signal !== undefined && !(signal instanceof AbortSignal)) {
    throw wrongType(`signal must be an AbortSignal, not ${describe(signal)}`);
  }
  if (steal && ifAvailable) throw notSupported("steal and ifAvailable cannot be used together");
  if (steal && mode === "shared") throw notSupported("only an exclusive request can steal");
  if (signal && (steal || ifAvailable)) {
    throw notSupported(`signal cannot be used with ${steal ? "steal" : "ifAvailable"}`);
  }
  if (mode === "exclusive" && permits !== undefined && permits > 1) {
    throw invalid(`an exclusive lock cannot have ${permits} permits`);
  }
  const { waitMs = ifAvailable ? 0 : Infinity, leaseMs, renew = true, maxHoldMs, label } = fields;
  return {
    shared: mode === "shared",
    permits,
    ifAvailable,
    steal,
    signal,
    waitMs: readMs("waitMs", waitMs),
    leaseMs: leaseMs === undefined ? undefined : readLeaseMs("leaseMs", leaseMs),
    renew: expect("renew", renew, "boolean"),
    maxHoldMs: maxHoldMs === undefined ? undefined : readMs("maxHoldMs", maxHoldMs),
    label: label === undefined ? undefined : expect("label", label, "string"),
  };
}

export function readMode(fields: Fields): LockMode | undefined {
  return oneOf("mode", fields.mode, ["exclusive", "shared"]);
}

export function readLeaseMs(what: string, value: unknown): number {
  if (value === Infinity) throw invalid(`${what} must be finite: renewal keeps a lock held`);
  return readMs(what, value);
}

export function readServer(fields: Fields): Server {
  const { url, token, prefix = "", keyLocking = false, allowEviction = false, fetch } = fields;
  return {
    url: expect("url", url, "string"),
    token: expect("token", token, "string"),
    prefix: expect("prefix", prefix, "string"),
    keyLocking: expect("keyLocking", keyLocking, "boolean"),
    allowEviction: expect("allowEviction", allowEviction, "boolean"),
    fetch: fetch === undefined ? undefined : (expect("fetch", fetch, "function") as Fetch),
  };
}

/** Refuses unknown options: ignoring a misspelt `leaseMs` would quietly change what is protected. */
export function readFields(options: unknown, known: readonly string[]): Fields {
  if (options === undefined || options === null) return {};
  if (typeof options !== "object" || Array.isArray(options)) {
    throw wrongType(`the options must be an object, not ${describe(options)}`);
  }
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown !== undefined) {
    throw wrongType(`there is no option "${unknown}"; the options are ${known.join(", ")}`);
  }
  return options as Fields;
}

export function oneOf<T extends string>(what: string, value: unknown, choices: T[]): T | undefined {
  if (value === undefined || choices.includes(value as T)) return value as T | undefined;
  const given = typeof value === "string" ? `"${value}"` : describe(value);
  throw wrongType(`${what} must be "${choices.join('" or "')}", not ${given}`);
}

export function expect<T extends keyof Types>(what: string, value: unknown, type: T): Types[T] {
  if (typeof value === type) return value as Types[T];
  throw wrongType(`${what} must be a ${type}, not ${describe(value)}`);
}

export function wrongType(message: string): TypeError {
  return Object.assign(new TypeError(message), { code: "invalid" });
}

export function readMs(what: string, value: unknown): number {
  const ms = expect(what, value, "number");
  if (ms >= 0) return ms;
  throw invalid(`${what} must be a number of milliseconds, not ${ms}`);
}

function readPermits(value: unknown): number | undefined {
  if (value === undefined) return undefined;
  const permits = expect("permits", value, "number");
  // Any other number would wrap around on its way into WebAssembly.
  if (permits === permits >>> 0) return permits;
  throw invalid(`permits must be a count of holders, not ${permits}`);
}

/** Never repeats text, which may be a token in the wrong place. */
function describe(value: unknown): string {
  if (value === undefined || value === null || Number.isNaN(value)) return String(value);
  if (typeof value === "object") return Array.isArray(value) ? "an array" : "an object";
  return `a ${typeof value}`;
}

function invalid(message: string): LockError {
  return new LockError("invalid", message);
}

function notSupported(message: string): LockError {
  return Object.assign(invalid(message), { name: "NotSupportedError" });
}
