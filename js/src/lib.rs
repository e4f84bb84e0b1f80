//! WebAssembly bindings behind the npm package. They convert; `../lib` gives them the shape of the
//! Web Locks API, and is their only caller.
#![cfg(target_arch = "wasm32")]

mod client;
mod convert;
mod d1;
mod fetch;
mod grant;
mod host;
mod stores;
