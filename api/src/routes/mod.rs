//! The routes of each workload, of the locks and of the health check. `app.rs` has the table of all.

pub mod health;
pub mod locks;
pub mod orders;
pub mod reservations;
pub mod stock;
