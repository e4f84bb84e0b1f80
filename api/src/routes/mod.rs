//! The routes that do not belong to the lab or the reference. `app.rs` has the table of all.

pub mod events;
pub mod health;
pub mod locks;
pub mod orders;
pub mod reports;
pub mod reservations;
pub mod resources;
pub mod stock;
pub mod transactions;
