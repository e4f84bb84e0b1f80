// Prints the size of the wasm instance after a warm-up, and again after `count` more locks.
const [store, count] = [process.argv[2], Number(process.argv[3])];

let wasm;
WebAssembly.Instance = class extends WebAssembly.Instance {
  constructor(...args) {
    super(...args);
    wasm = this.exports;
  }
};
// Whatever is freed must be freed without the garbage collector's help.
FinalizationRegistry.prototype.register = () => {};

const { Locks } = await import("fencepost");
const locks = store === "memory" ? Locks.memory() : Locks.fromEnv();
const context = { waitUntil() {} };
const { signal } = new AbortController();

const uses = [
  (name) => locks.request(name, () => {}),
  (name) => locks.request(name, { signal }, (lock) => lock.signal.aborted),
  (name) => locks.request(name, (lock) => lock.reenter(name, () => lock.extend(20_000))),
  (name) => locks.request(name, () => Promise.reject("mine")).catch(() => {}),
  (name) => locks.request(name, () => locks.acquire(name, { ifAvailable: true })),
  (name) => locks.withContext(context).request([name, "another"], () => locks.query()),
  async (name) => (await locks.resume((await locks.acquire(name)).detach())).release(),
  (name) => Promise.all([locks.request(name, () => {}), locks.request(name, () => {})]),
];

let taken = 0;
async function take(more) {
  for (const end = taken + more; taken < end; taken++) {
    await uses[taken % uses.length](`name-${taken}`);
  }
  const tables = Object.values(wasm).filter((value) => value instanceof WebAssembly.Table);
  return { bytes: wasm.memory.buffer.byteLength, references: tables.map(({ length }) => length) };
}

console.log(JSON.stringify([await take(count / 10), await take(count)]));
