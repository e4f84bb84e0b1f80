//! What customers asked for and were told.

use std::sync::Mutex;

use fencepost::platform::lock;
use fencepost_service::{Id, Status, Stock};
use serde_json::Value;

#[derive(Default)]
pub struct History {
    /// By serial number, each write that leaves a row bearing that number.
    pub fates: Mutex<Vec<Option<Fate>>>,
    /// The body of each answer.
    pub answers: Mutex<Vec<Value>>,
    /// Each status that a hold or a reservation was said to have.
    pub statuses: Mutex<Vec<(Id, Status)>>,
    /// Each stock that was read, with the holds that were known to exist before.
    pub readings: Mutex<Vec<(Stock, Vec<Id>)>>,
    pub sold_outs: Mutex<Vec<SoldOut>>,
}

/// What a customer may conclude about a write.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Applied,
    NotApplied,
    Unknown,
}

/// A refusal to sell, which has to have been true at some moment of its request.
pub struct SoldOut {
    pub sku: Id,
    pub available: i64,
    pub from_us: u64,
    pub until_us: u64,
}

impl History {
    pub fn next_serial(&self) -> usize {
        let mut fates = lock(&self.fates);
        fates.push(None);
        fates.len() - 1
    }

    /// The holds or reservations that anyone has heard of.
    pub fn known_ids(&self) -> Vec<Id> {
        let statuses = lock(&self.statuses);
        statuses.iter().map(|(id, _)| id.clone()).collect()
    }
}
