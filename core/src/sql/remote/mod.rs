//! PostgreSQL and MySQL, which are reached over a socket and have sessions.

mod connector;
mod server;
mod session;

pub use connector::{Connector, Socket};
pub use server::Server;
pub use session::{NamedLocks, Session, Transaction};
