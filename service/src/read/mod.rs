//! What can be asked of each workload. A read takes no lock, and writes only to record an expiry.

mod audit;
mod availability;
mod events;
mod expiry;
mod holds;
mod movements;
mod orders;
mod page;
mod reservations;
mod resources;
mod stock;

pub use self::audit::api::{AuditQuery, Discrepancy, DiscrepancyKind, Figure};
pub use self::events::api::{After, Event, EventQuery, Events};
pub use self::movements::{MovementQuery, SkuMovement};
