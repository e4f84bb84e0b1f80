// Stands in for `fencepost_bg.wasm` under Node's own `import`, which reads the file faster than it
// would parse the same bytes as base64.

// An import of node:fs would load its streams and promises too, and triple the time.
const fs = process.getBuiltinModule("node:fs");

export default fs.readFileSync(new URL("./fencepost_bg.wasm", import.meta.url));
