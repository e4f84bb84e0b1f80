import { LockError } from "../error.js";
import type { Driver } from "./driver.js";
import { type Subscription, Subscriptions } from "./subscriptions.js";

/** Carries the commands of `src/redis.rs` over a client. Nothing here may throw into WebAssembly. */
export class RedisAdapter {
  readonly driver: Driver;
  readonly #subscriptions: Subscriptions;
  #connecting: Promise<void> | undefined;

  constructor(driver: Driver) {
    this.driver = driver;
    this.#subscriptions = new Subscriptions(driver);
  }

  /** Takes commands from `encode` there, and gives a JSON list of replies. A refusal is `{ error }`. */
  async send(commands: string): Promise<string> {
    const { driver } = this;
    if (this.#connecting || !driver.isReady()) await (this.#connecting ??= this.#untilReady());
    try {
      const epoch = driver.epoch();
      const send = (command: string): Promise<unknown> =>
        driver.send(command.split("\0")).catch(asRefusal);
      const replies = commands.includes("\x01")
        ? await Promise.all(commands.split("\x01").map(send))
        : [await send(commands)];
      // The reply is then that of a second run, and a second release finds no lock.
      if (driver.epoch() !== epoch) throw new Error("the connection was lost");
      return JSON.stringify(replies);
    } catch (error) {
      throw new LockError("outcome_unknown", `no answer from ${driver.address}: ${cause(error)}`);
    }
  }

  subscribe(channel: string): Subscription {
    return this.#subscriptions.open(channel);
  }

  /**
   * Waits for the client's next attempt to connect. Only a PING goes into its offline queue: a lock's
   * commands would pile up there, and take locks long after their callers had gone.
   */
  async #untilReady(): Promise<void> {
    const { driver } = this;
    let stopListening: (() => void) | undefined;
    try {
      const failed = new Promise((_, reject) => (stopListening = driver.onFailure(reject)));
      // A PING can be answered in the midst of a login that then fails.
      while (!driver.isReady()) await Promise.race([failed, driver.send(["PING"])]);
    } catch (error) {
      if (driver.isReady()) return;
      throw new LockError("unavailable", `not connected to ${driver.address}: ${cause(error)}`);
    } finally {
      stopListening?.();
      this.#connecting = undefined;
    }
  }
}

/** Redis starts an error with a code in capitals. The clients' classes do not survive a minifier. */
function asRefusal(error: unknown): { error: string } {
  const said = cause(error);
  if (/^[A-Z]{3,} /.test(said) && !Object(error).code) return { error: said };
  throw error;
}

function cause(error: unknown): string {
  const { message, code } = Object(error) as { message?: unknown; code?: unknown };
  // A server that does not know a command repeats its arguments, and those of HELLO hold the password.
  return String(message || code || error).replace(/, with args.*/s, "");
}
