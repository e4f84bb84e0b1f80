//! `fencepost locks` and `fencepost unlock`, and the store that they share with `fencepost run`.

pub mod list;
pub mod store;
mod table;
pub mod unlock;
