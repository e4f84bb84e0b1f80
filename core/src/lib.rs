//! Fenced, fair distributed locks over Redis's REST protocol and SQL.

pub mod platform;
pub mod runtime;
pub mod sql;

pub use runtime::Runtime;
