// Stands in for `fencepost_bg.wasm` in Vercel's edge runtime, whose bundlers want this suffix.

import wasm from "./fencepost_bg.wasm?module";

// Next.js compiles it outside the sandbox, where wasm-bindgen's `instanceof` would not know it.
export default Object.setPrototypeOf(wasm, WebAssembly.Module.prototype) as WebAssembly.Module;
