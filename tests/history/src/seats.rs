//! Reservations that must not overlap, and that can move between resources.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::check::{Model, refusal};

#[derive(Debug, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Request {
    List { resource: String },
    Book { slot: Slot },
    Move { id: String, slot: Slot },
    Cancel { id: String },
}

/// Its times are all written alike, so they compare as text.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
pub struct Slot {
    resource: String,
    start: String,
    end: String,
}

/// The reservations that have not been cancelled, by id.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Seats(BTreeMap<String, Slot>);

impl Model for Seats {
    type Request = Request;

    fn run(&mut self, request: &Request, new_id: &str) -> Value {
        match request {
            Request::List { resource } => self.list(resource),
            Request::Book { slot } => self.book(new_id, slot),
            Request::Move { id, slot } if self.0.contains_key(id) => self.book(id, slot),
            Request::Move { .. } => refusal("not_held"),
            Request::Cancel { id } => {
                self.0.remove(id);
                json!({ "status": "cancelled" })
            }
        }
    }
}

impl Seats {
    fn list(&self, resource: &str) -> Value {
        let mut found = Vec::from_iter(self.0.iter().filter(|(_, slot)| slot.resource == resource));
        found.sort_by_key(|(_, slot)| &slot.start);
        let items = found.iter().map(|(id, _)| json!({ "id": id }));
        json!({ "items": Vec::from_iter(items) })
    }

    fn book(&mut self, id: &str, wanted: &Slot) -> Value {
        if (self.0.iter()).any(|(other, slot)| other != id && slot.overlaps(wanted)) {
            return refusal("slot_taken");
        }
        self.0.insert(id.into(), wanted.clone());
        json!({ "status": "confirmed" })
    }
}

impl Slot {
    fn overlaps(&self, other: &Self) -> bool {
        self.resource == other.resource && self.start < other.end && other.start < self.end
    }
}
