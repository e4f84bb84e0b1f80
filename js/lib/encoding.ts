// js/build puts these in place of the two globals in wasm-bindgen's glue. Jest's jsdom hides them.

const fromNode = (): typeof import("node:util") => globalThis.process.getBuiltinModule("node:util");

export const TextDecoder = globalThis.TextDecoder ?? fromNode().TextDecoder;
export const TextEncoder = globalThis.TextEncoder ?? fromNode().TextEncoder;
