/**
 * What went wrong, in terms that a caller can act on.
 *
 * - `busy`: someone else held the lock for the whole wait.
 * - `lost`: the lease ran out or was stolen. Someone else may hold the lock.
 * - `cancelled`: the client was closed.
 * - `outcome_unknown`: a request got no answer, so the store may or may not have acted on it.
 * - `unavailable`: the store could not be reached, or refused the token.
 * - `unsupported`: this store does not offer what was asked.
 * - `invalid`: a name, option, URL or lease is wrong.
 */
export type LockErrorCode =
  "busy" | "lost" | "cancelled" | "outcome_unknown" | "unavailable" | "unsupported" | "invalid";

/** The names that the Web Locks API gives to the same failures. */
const WEB_LOCKS_NAMES: Partial<Record<LockErrorCode, string>> = {
  lost: "AbortError",
  cancelled: "AbortError",
  unsupported: "NotSupportedError",
};

const UNANSWERED: LockErrorCode[] = ["unavailable", "outcome_unknown"];

/**
 * A failure of a lock. Its message names the cause, and never holds a token.
 *
 * An argument of the wrong type is a `TypeError` instead, with the code `invalid`.
 */
export class LockError extends Error {
  readonly code: LockErrorCode;
  /** What the callback returned, if this failure came after it had. */
  declare value?: unknown;

  constructor(code: LockErrorCode, message: string) {
    super(message);
    this.name = WEB_LOCKS_NAMES[code] ?? "LockError";
    this.code = code;
    // Next.js stops rendering a page at build time by throwing from `fetch`, and looks for this.
    if (UNANSWERED.includes(code) && message.includes("Dynamic server usage")) {
      Object.assign(this, { digest: "DYNAMIC_SERVER_USAGE" });
    }
  }
}

/**
 * Starts an error's stack anew from here, where it leads to whoever awaits the call. One that was
 * made in WebAssembly, or by a timer, has none of their frames.
 *
 * @internal
 */
export function retrace<T>(error: T): T {
  if (error instanceof LockError) Error.captureStackTrace?.(error, retrace);
  return error;
}

/**
 * Makes a call into WebAssembly that may throw at once.
 *
 * @internal
 */
export function retraced<T>(call: () => T): T {
  try {
    return call();
  } catch (error) {
    throw retrace(error);
  }
}

/** @internal */
export function hasCode(error: unknown, code: LockErrorCode): error is LockError {
  return error instanceof LockError && error.code === code;
}
