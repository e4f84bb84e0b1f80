// Runs Rust's futures, each in an async function of its own. So whatever follows an `await`, such
// as AsyncLocalStorage, follows the task. wasm-bindgen's executor would run all tasks in the context
// of the first to wake, and through `queueMicrotask`, which fake timers stop.

import { poll } from "../bindings/fencepost.js";
import { retrace } from "./error.js";

export class Waker {
  wake: () => void = () => undefined;
}

/** Settles as the task does. `waitUntil` is told how long that takes. */
export function run(
  task: number,
  waker: Waker,
  waitUntil: WaitUntil | undefined,
): Promise<unknown> {
  return keptAlive(drive(task, waker), waitUntil);
}

async function drive(task: number, waker: Waker): Promise<unknown> {
  try {
    // Rust spawns from inside other tasks, which may have the client's state borrowed.
    await undefined;
    for (;;) {
      const woken = new Promise<void>((resolve) => (waker.wake = resolve));
      const outcome = poll(task, waker);
      if (outcome !== waker) return outcome;
      await woken;
    }
  } catch (error) {
    throw retrace(error);
  }
}

export type WaitUntil = (promise: Promise<unknown>) => void;

/** The same outcome, with the host's request kept alive until it has settled. */
export function keptAlive<T>(outcome: Promise<T>, waitUntil: WaitUntil | undefined): Promise<T> {
  if (!waitUntil) return outcome;
  let end: (settled: Promise<T>) => void;
  try {
    waitUntil(new Promise((resolve) => (end = resolve)));
  } catch {
    // A context that has ended may throw. The work then runs for as long as it is let.
  }
  // The host gets it only once it has settled: a stack trace ends at a promise with two listeners.
  const settled: Promise<T> = outcome.finally(() => end(settled));
  return settled;
}
