//! Where locks are kept. A store does single atomic steps; waiting, renewal and loss are the
//! client's, and are the same over every store.

mod contract;
mod host;
mod listeners;
mod memory;
mod redis;
mod redlock;
mod remote;
mod sql_lease;
mod table;

#[doc(hidden)]
pub use self::contract::{Capabilities, Release, Renewal, Store, Wakeup, Waking};
#[doc(hidden)]
pub use self::host::QueueHost;
pub use self::memory::Memory;
#[doc(hidden)]
pub use self::memory::MemoryStorage;
pub use self::redis::{Fair, SingleKey};
pub use self::redlock::Redlock;
pub use self::remote::Remote;
pub use self::sql_lease::SqlLease;
#[doc(hidden)]
pub use self::table::{LockTable, QueueStorage};
#[doc(hidden)]
pub use crate::bid::{Attempt, Bid, Hint};
pub use crate::status::{Holder, Status};
