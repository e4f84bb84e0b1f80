//! WebAssembly bindings behind the npm package. They convert; `../lib` gives them the shape of the
//! Web Locks API, and is their only caller.
#![cfg(target_arch = "wasm32")]

mod client;
mod convert;
mod fencing;
mod fetch;
mod grant;
mod host;
mod redis;
mod sql;
mod stores;
mod task;
