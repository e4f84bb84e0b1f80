//! PostgreSQL and MySQL, which are reached over a socket and have sessions.

mod connection;
mod connector;
mod driver;
#[cfg(feature = "mysql")]
mod mysql;
mod named_locks;
mod pool;
#[cfg(feature = "postgres")]
mod postgres;
mod server;
mod session;
#[cfg(not(target_arch = "wasm32"))]
mod tcp;
mod transaction;
mod turn;
mod uncached;

#[doc(hidden)]
pub use connector::{Connector, Socket};
#[cfg(feature = "mysql")]
pub use mysql::decode_mysql_reply;
#[doc(hidden)]
pub use named_locks::NamedLocks;
#[doc(hidden)]
pub use pool::Pool;
pub use server::Server;
pub use session::Session;
#[cfg(not(target_arch = "wasm32"))]
pub use tcp::TcpConnector;
#[doc(hidden)]
pub use transaction::Transaction;
