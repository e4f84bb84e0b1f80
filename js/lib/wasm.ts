import { initSync } from "../bindings/fencepost.js";
import wasm from "../bindings/fencepost_bg.wasm";

// Synchronous, so that the package needs no top-level await and can be required.
initSync({ module: wasm });

export { Client, type Grant } from "../bindings/fencepost.js";
