// Restarts the wasm after a request was stopped at its CPU limit. The build appends this to the
// entry module.
//
// The host stops a script without unwinding it, and drops the microtasks that were waiting. One
// microtask runs all of the isolate's Rust tasks, and it would never run again: every later request
// would hang.

/** worker-build's entry module reads this before each event, and restarts the wasm if it is set. */
declare const __worker_init_state: { criticalError: boolean };

let unfinishedMicrotasks = 0;
let hasPanicked = false;

const queue = globalThis.queueMicrotask;
globalThis.queueMicrotask = (microtask: () => void): void => {
  unfinishedMicrotasks += 1;
  queue(() => {
    try {
      microtask();
    } finally {
      unfinishedMicrotasks -= 1;
    }
  });
};

Object.defineProperty(__worker_init_state, "criticalError", {
  // The host runs every microtask before it delivers an event, so one that is left was lost.
  get: (): boolean => hasPanicked || unfinishedMicrotasks > 0,
  set(isCritical: boolean): void {
    hasPanicked = isCritical;
    if (!isCritical) unfinishedMicrotasks = 0;
  },
});

export {};
