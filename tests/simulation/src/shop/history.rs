//! What customers asked for and were told.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fencepost::platform::lock;
use fencepost_service::{Id, Status};
use serde_json::Value;

#[derive(Default)]
pub struct History {
    serials: AtomicUsize,
    /// The marks of each write that was sent.
    pub writes: Mutex<Vec<(Vec<String>, Fate)>>,
    /// Each object that was in an answer, or was read.
    pub objects: Mutex<Vec<Value>>,
    /// Each status that a refusal gave a hold or a reservation.
    pub statuses: Mutex<Vec<(Id, Status)>>,
    pub known: Mutex<Vec<Known>>,
    /// The holds that were sent a confirm with `if_available`.
    pub late_confirms: Mutex<BTreeSet<String>>,
    pub sold_outs: Mutex<Vec<SoldOut>>,
    /// What the follower has stored. It outlives a crash.
    pub pages: Mutex<Vec<Page>>,
}

/// What a customer may conclude about a write.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Applied,
    NotApplied,
    Unknown,
}

/// Something that a customer has heard of.
#[derive(Clone)]
pub enum Known {
    Hold(Id),
    Reservation(Id),
}

/// A refusal to sell, which has to have been true at some moment of its request.
pub struct SoldOut {
    pub sku: Id,
    pub available: i64,
    pub from_us: u64,
    pub until_us: u64,
}

pub struct Page {
    /// As the API would send them.
    pub events: Vec<Value>,
    pub next: String,
    /// The database's clock when it was asked for.
    pub asked_ms: i64,
}

impl History {
    pub fn next_serial(&self) -> usize {
        self.serials.fetch_add(1, Relaxed)
    }

    /// Notes a write that is about to be sent, and gives its place.
    pub fn begin(&self, marks: Vec<String>) -> usize {
        let mut writes = lock(&self.writes);
        writes.push((marks, Fate::Unknown));
        writes.len() - 1
    }

    pub fn allow_late_confirm(&self, hold: &Id) {
        lock(&self.late_confirms).insert(hold.to_string());
    }
}

impl Known {
    pub fn of(object: &Value) -> Option<Self> {
        let id = Id::parse("id", object["id"].as_str()?).ok()?;
        match (object.get("lines"), object.get("resource")) {
            (Some(_), _) => Some(Self::Hold(id)),
            (_, Some(_)) => Some(Self::Reservation(id)),
            _ => None,
        }
    }

    pub fn id(&self) -> &Id {
        let (Self::Hold(id) | Self::Reservation(id)) = self;
        id
    }
}
