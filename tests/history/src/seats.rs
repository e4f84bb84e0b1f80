//! Reservations that must not overlap, and that can move between resources.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::check::{Model, Outcome, refusal, text};

#[derive(Debug, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Request {
    List {
        resource: String,
    },
    Book {
        slot: Slot,
    },
    /// Books it until it is confirmed or expires.
    Hold {
        slot: Slot,
    },
    Confirm {
        id: String,
    },
    Move {
        id: String,
        slot: Slot,
    },
    Cancel {
        id: String,
    },
    /// The time of a hold has come. Nobody sends this: the run adds one for each hold.
    Expire {
        id: String,
    },
}

/// Its times are all written alike, so they compare as text.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
pub struct Slot {
    resource: String,
    start: String,
    end: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Seats {
    /// Of the reservations that are held or confirmed.
    slots: BTreeMap<String, Slot>,
    statuses: BTreeMap<String, &'static str>,
}

impl Model for Seats {
    type Request = Request;

    fn run(&mut self, request: &Request, answer: &Value) -> Outcome {
        use Request::*;
        let new_id = &text(answer, "id");
        let id = match request {
            List { resource } => return Ok(self.list(resource)),
            Book { slot } => return self.book(new_id, slot, "confirmed"),
            Hold { slot } => return self.book(new_id, slot, "held"),
            Confirm { id } | Move { id, .. } | Cancel { id } | Expire { id } => id,
        };
        let Some(&status) = self.statuses.get(id) else {
            return Err(refusal("not_found"));
        };
        match (request, status) {
            (Confirm { .. }, "held" | "confirmed") => self.enter(id, "confirmed"),
            (Move { slot, .. }, "held" | "confirmed") => self.book(id, slot, status),
            (Cancel { .. }, "held" | "confirmed" | "cancelled") => self.end(id, "cancelled"),
            (Expire { .. }, "held") => self.end(id, "expired"),
            (Expire { .. }, _) => Ok(json!({})),
            _ => Err(json!({ "code": "not_held", "current_status": status })),
        }
    }
}

impl Seats {
    fn list(&self, resource: &str) -> Value {
        let slots = self.slots.iter();
        let mut found = Vec::from_iter(slots.filter(|(_, slot)| slot.resource == resource));
        found.sort_by_key(|(_, slot)| &slot.start);
        let items = (found.iter()).map(|(id, _)| json!({ "id": id, "status": self.statuses[*id] }));
        json!({ "items": Vec::from_iter(items) })
    }

    fn book(&mut self, id: &str, wanted: &Slot, status: &'static str) -> Outcome {
        if (self.slots.iter()).any(|(other, slot)| other != id && slot.overlaps(wanted)) {
            return Err(refusal("slot_taken"));
        }
        self.slots.insert(id.into(), wanted.clone());
        self.enter(id, status)
    }

    fn end(&mut self, id: &str, status: &'static str) -> Outcome {
        self.slots.remove(id);
        self.enter(id, status)
    }

    fn enter(&mut self, id: &str, status: &'static str) -> Outcome {
        self.statuses.insert(id.into(), status);
        Ok(json!({ "status": status }))
    }
}

impl Slot {
    fn overlaps(&self, other: &Self) -> bool {
        self.resource == other.resource && self.start < other.end && other.start < self.end
    }
}
