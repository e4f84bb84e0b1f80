// The suites also run in workerd and Chromium, which have no node:assert.

export function same(actual, expected) {
  const [got, wanted] = [actual, expected].map((value) => JSON.stringify(value));
  if (got !== wanted) throw new Error(`expected ${wanted}, got ${got}`);
}

export function check(isTrue, what) {
  if (!isTrue) throw new Error(`expected that ${what}`);
}

/** What the promise rejects with. It is wrapped, since the reason may be a thenable. */
export function rejection(promise) {
  return promise.then(
    (value) => Promise.reject(new Error(`expected a rejection, got ${JSON.stringify(value)}`)),
    (reason) => ({ reason }),
  );
}

export async function rejects(promise, fields) {
  const { reason } = await rejection(promise);
  for (const [field, value] of Object.entries(fields)) {
    check(reason?.[field] === value, `${field} is ${value}, not ${reason?.[field]}, in ${reason}`);
  }
}

/** Repeats a short wait that a slow machine made the store miss. */
export function answered(attempt) {
  return attempt().catch((error) =>
    /did not answer/.test(error.message) ? answered(attempt) : Promise.reject(error),
  );
}

export function never() {
  throw new Error("this callback must not run");
}

export function sleep(ms) {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

export async function until(what, probe) {
  const deadline = Date.now() + 60_000;
  while (!(await probe())) {
    check(Date.now() < deadline, what);
    await sleep(10);
  }
}

export function aborted(signal) {
  return new Promise((resolve) => {
    if (signal.aborted) resolve();
    signal.addEventListener("abort", () => resolve());
  });
}

/** Takes a lock with `request`, and keeps it until `release` is called. */
export function hold(locks, name, options = {}) {
  return new Promise((resolve, reject) => {
    const done = locks.request(name, options, (lock) => {
      return new Promise((end) => resolve({ lock, release: () => (end(), done) }));
    });
    done.catch(reject);
  });
}

export function isFree(locks, name, options = {}) {
  return locks.request(name, { ...options, ifAvailable: true }, (lock) => lock !== null);
}

/** The modes in which this client holds and waits for a name. */
export async function modes(locks, name) {
  const { held, pending } = await locks.query();
  const of = (list) => list.filter((entry) => entry.name === name).map(({ mode }) => mode);
  return { held: of(held), pending: of(pending) };
}
