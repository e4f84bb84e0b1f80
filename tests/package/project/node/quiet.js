// Uses the package hard, and prints what the process noticed of it.
import { getEventListeners } from "node:events";

const noticed = [];
process.on("warning", ({ name }) => noticed.push(name));
process.on("unhandledRejection", (reason) => noticed.push(`unhandled: ${reason}`));

/** Every global, and every member of one or of its prototype, by its path. */
function globals() {
  const found = new Map();
  const note = (path, owner) => {
    for (const key of Object(owner) === owner ? Reflect.ownKeys(owner) : []) {
      const { value, get } = Object.getOwnPropertyDescriptor(owner, key);
      found.set(`${path}.${String(key)}`, get ?? value);
    }
  };
  note("globalThis", globalThis);
  for (const [path, value] of [...found]) {
    note(path, value);
    note(`${path}.prototype`, value?.prototype);
  }
  return found;
}

// Node sets up some globals when they are first used.
await fetch(process.env.UPSTASH_REDIS_REST_URL, { signal: new AbortController().signal });
void [crypto, performance, AbortSignal, DOMException, TextDecoder, TextEncoder];
const before = globals();

const { Locks } = await import("fencepost");
const shutdown = new AbortController();
const { signal } = shutdown;
const many = (call) => Array.from({ length: 20 }, (_, index) => call(`quiet-${index}`));
const untilAborted = (lock) => new Promise((end) => lock.signal.addEventListener("abort", end));

const locks = Locks.fromEnv(undefined, { prefix: `${process.pid}:` });
const inRequest = locks.withContext({ waitUntil() {} });
await Promise.all(many(() => locks.request("one", { signal }, () => {})));
await locks.request("outer", ({ signal }) =>
  Promise.all(many((name) => locks.request(name, { signal }, () => {}))),
);
await inRequest.request("lost", { leaseMs: 500, renew: false }, untilAborted).catch(() => {});
await inRequest.acquire("").catch(() => {});
if (getEventListeners(signal, "abort").length > 0) noticed.push("a listener was left behind");

let allLead;
const leading = new Promise((resolve) => (allLead = resolve));
let leaders = 0;
const lead = (lock) => (++leaders === 20 && allLead(), untilAborted(lock));
const calls = many((name) => locks.lead(name, { signal }, lead));
await leading;
calls.push(...many((name) => inRequest.acquire(name, { signal })));
shutdown.abort();
await Promise.allSettled(calls);
await locks.close();

for (const [path, value] of globals()) {
  const isSame = before.has(path) && Object.is(before.get(path), value);
  if (!isSame) noticed.push(`${path} was changed`);
}
process.on("exit", () => console.log(JSON.stringify(noticed)));
