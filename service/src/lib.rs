//! Stock, reservations and orders as pure decisions, and the strategies that run them.
//!
//! Every write goes one way:
//!
//! ```text
//! command -> its keys -> exclude -> load -> decide -> guarded commit -> release
//! ```
//!
//! A workload supplies the keys, the load and the decision. A [`Strategy`] supplies the exclusion.
//! The lock gives order and speed, and the commit gives safety: it fails whole if a version that it
//! read has moved. The clock, randomness, the database and the lock stores are all injected through
//! [`Service`].

mod batch;
mod error;
mod input;
pub mod limits;
mod page;
mod pipeline;
mod sandbox;
mod service;
mod settings;
mod sql;
mod strategy;
pub mod sweep;
mod trace;
mod workload;

pub use batch::{Batcher, Parcel, Receipt};
pub use error::{Code, DatabaseError, Error, Result};
pub use input::{Count, Decimal, Id, Metadata, Quantity, Ticket, Time, Ttl, Whole, bearer_token};
pub use page::{Cursor, Limit, Page, PageQuery};
pub use pipeline::{Answer, HotKeys, Written};
pub use sandbox::{NewSandbox, Sandbox, SandboxCaps, SandboxToken, Sandboxes};
pub use service::{Backends, Database, LockStore, Service};
pub use settings::{DatabaseKind, Settings, Tenant};
pub use strategy::{Needs, Strategy};
pub use trace::{Observation, Span, Step, Trace};
pub use workload::orders::api::*;
pub use workload::reservations::api::*;
pub use workload::stock::api::*;
pub use workload::{Command, Status};

/// The JSON of one of this crate's types. None of them can fail to serialise.
fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

/// 144 bits of the text's SHA-256, safe in a URL.
fn digest(text: &str) -> String {
    use base64::Engine;
    use sha2::Digest;
    base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(&sha2::Sha256::digest(text)[..18])
}
