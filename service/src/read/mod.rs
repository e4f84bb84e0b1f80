//! What can be asked of each workload. A read takes no lock, and writes only to record an expiry.

mod events;
mod expiry;
mod holds;
mod orders;
mod page;
mod reservations;
mod stock;

pub use self::events::api::{After, Event, EventQuery, Events};
