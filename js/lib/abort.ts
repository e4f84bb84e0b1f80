interface Watch {
  listeners: Set<() => void>;
  tellAll: () => void;
}

/** Node warns of a leak at a signal's eleventh listener, so all calls that share it share one. */
const watches = new WeakMap<AbortSignal, Watch>();

/** Calls the listener when the signal aborts. Gives a function that stops listening. */
export function onAbort(signal: AbortSignal | undefined, listener: () => void): () => void {
  if (!signal) return () => undefined;
  const { listeners, tellAll } = watches.get(signal) ?? watch(signal);
  if (listeners.add(listener).size === 1) signal.addEventListener("abort", tellAll);
  return () => {
    listeners.delete(listener);
    if (listeners.size === 0) signal.removeEventListener("abort", tellAll);
  };
}

function watch(signal: AbortSignal): Watch {
  const listeners = new Set<() => void>();
  const watch = { listeners, tellAll: () => listeners.forEach((listener) => listener()) };
  watches.set(signal, watch);
  return watch;
}
