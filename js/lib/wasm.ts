import wasm from "fencepost_bg.wasm";

import { initSync } from "../bindings/fencepost.js";

// Synchronous, so that the package needs no top-level await and can be required.
initSync({ module: wasm });

export { Client, type GrantHandle } from "../bindings/fencepost.js";
