//! PostgreSQL and MySQL, which are reached over a socket and have sessions.

mod connection;
mod connector;
mod driver;
#[cfg(feature = "mysql")]
mod mysql;
mod named_locks;
#[cfg(feature = "postgres")]
mod postgres;
mod server;
mod session;
#[cfg(not(target_arch = "wasm32"))]
mod tcp;
mod transaction;
mod turn;

pub use connector::{Connector, Socket};
#[cfg(feature = "mysql")]
pub use mysql::decode_mysql_reply;
pub use named_locks::NamedLocks;
pub use server::Server;
pub use session::Session;
#[cfg(not(target_arch = "wasm32"))]
pub use tcp::TcpConnector;
pub use transaction::Transaction;
