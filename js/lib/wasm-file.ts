// Stands in for `fencepost_bg.wasm` under Node's own `import`, which reads the file faster than it
// would parse the same bytes as base64.

// An import of node:fs would load its streams and promises too, and triple the time.
const fs = process.getBuiltinModule("node:fs");

function read(): Uint8Array {
  try {
    return fs.readFileSync(new URL("./fencepost_bg.wasm", import.meta.url));
  } catch {
    // `bun build --target node` has Node's very conditions, and leaves the file behind.
    return requireInlined();
  }
}

export default read();
