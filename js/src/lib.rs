//! WebAssembly bindings behind the npm package.
