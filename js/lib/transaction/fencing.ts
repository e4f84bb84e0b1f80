import { oneOf } from "../arguments.js";
import type { Query } from "../drivers.js";
import type { GrantHandle } from "../wasm.js";
import type { Dialect, Fencing } from "./types.js";

export function readDialect(value: unknown): Dialect {
  return oneOf("the dialect", value ?? null, ["postgres", "mysql", "sqlite"]) as Dialect;
}

/** The statements, and for how long a holder may be silent between the check and the commit. */
export function fencingOf(grant: GrantHandle, dialect: Dialect): [Fencing, idleLimitMs: number] {
  const [stamp, check, sweep, idleLimitMs] = grant.fencing(dialect);
  const query = ([sql, ...params]: [string, ...string[]]): Query => ({ sql, params });
  return [{ stamp: query(stamp), check: query(check), sweep: query(sweep) }, idleLimitMs];
}
