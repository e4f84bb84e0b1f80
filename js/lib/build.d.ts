// What js/build supplies.

/** A compiled module in workerd, which forbids compiling at run time. Elsewhere, its bytes. */
declare module "fencepost_bg.wasm" {
  const wasm: WebAssembly.Module | Uint8Array;
  export default wasm;
}

declare module "*.wasm?module" {
  const wasm: WebAssembly.Module;
  export default wasm;
}

declare const IS_WORKERD: boolean;

/** The wasm's bytes, through a `require` that the user's bundler follows. */
declare function requireInlined(): Uint8Array;
