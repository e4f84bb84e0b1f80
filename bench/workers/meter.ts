// Runs in the Worker's isolate before the Worker, and watches its wasm and its calls to D1.
import { env } from "cloudflare:workers";

const counts = { roundTrips: 0, rowsRead: 0 };
let memory: WebAssembly.Memory | undefined;

const d1: D1Database = Object.getPrototypeOf((env as { DB: D1Database }).DB);
const { batch } = d1;
d1.batch = async function <Row>(statements: D1PreparedStatement[]) {
  counts.roundTrips += 1;
  const results = await batch.call(this, statements);
  for (const { meta } of results) counts.rowsRead += meta.rows_read;
  return results as D1Result<Row>[];
};

class WatchedInstance extends WebAssembly.Instance {
  constructor(module: WebAssembly.Module, imports?: WebAssembly.Imports) {
    super(module, imports);
    memory = this.exports.memory as WebAssembly.Memory;
  }
}

Object.assign(WebAssembly, { Instance: WatchedInstance });
Object.assign(globalThis, {
  readMeter: () => ({ ...counts, wasmBytes: memory?.buffer.byteLength }),
});
