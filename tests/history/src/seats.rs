//! Reservations that must fit their resources, and that can move between resources.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::check::{Model, Outcome, refusal, text};

#[derive(Debug, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Request {
    Declare {
        resource: String,
        capacity: i64,
    },
    /// Books the slot's times on any one of these.
    BookAny {
        any_of: Vec<String>,
        slot: Slot,
    },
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
    /// A move names none, and keeps those that it had.
    seats: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Seats {
    /// Of the reservations that are held or confirmed.
    slots: BTreeMap<String, Slot>,
    statuses: BTreeMap<String, &'static str>,
    capacities: BTreeMap<String, i64>,
}

impl Model for Seats {
    type Request = Request;

    fn run(&mut self, request: &Request, answer: &Value) -> Outcome {
        use Request::*;
        let new_id = &text(answer, "id");
        let id = match request {
            Declare { resource, capacity } => return self.declare(resource, *capacity),
            BookAny { any_of, slot } => return self.book_any(any_of, slot, answer),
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

    fn declare(&mut self, resource: &str, capacity: i64) -> Outcome {
        self.capacities.insert(resource.into(), capacity);
        let mut own = self.slots.values().filter(|it| it.resource == resource);
        match own.all(|slot| self.free(slot, "") >= 0) {
            true => Ok(json!({ "capacity": capacity })),
            false => Err(refusal("in_use")),
        }
    }

    /// The seats that are free for all of `wanted`, if the reservation `own` had none.
    fn free(&self, wanted: &Slot, own: &str) -> i64 {
        let others = (self.slots.iter()).filter(|(id, slot)| *id != own && slot.overlaps(wanted));
        let taken_at = |time: &String| -> i64 {
            let then = (others.clone()).filter(|(_, it)| it.start <= *time && *time < it.end);
            then.map(|(_, it)| it.seats.unwrap_or(1)).sum()
        };
        let busiest = others.clone().map(|(_, it)| taken_at(&it.start)).max();
        self.capacities.get(&wanted.resource).unwrap_or(&1) - busiest.unwrap_or(0)
    }

    fn book(&mut self, id: &str, wanted: &Slot, status: &'static str) -> Outcome {
        let seats = wanted
            .seats
            .or(self.slots.get(id).and_then(|old| old.seats));
        let free = self.free(wanted, id);
        if free < seats.unwrap_or(1) {
            return Err(slot_taken(free));
        }
        self.slots.insert(
            id.into(),
            Slot {
                seats,
                ..wanted.clone()
            },
        );
        self.enter(id, status)
    }

    /// Their order is only a preference, so the service may choose any that has room.
    fn book_any(&mut self, any_of: &[String], slot: &Slot, answer: &Value) -> Outcome {
        let on = |resource: &String| Slot {
            resource: resource.clone(),
            ..slot.clone()
        };
        let chosen = any_of.iter().find(|it| answer["resource"] == **it);
        let emptiest = any_of.iter().max_by_key(|it| self.free(&on(it), ""));
        let resource = chosen.or(emptiest).expect("there is a choice");
        self.book(&text(answer, "id"), &on(resource), "confirmed")?;
        Ok(json!({ "status": "confirmed", "resource": resource }))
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

fn slot_taken(seats_available: i64) -> Value {
    json!({ "code": "slot_taken", "seats_available": seats_available })
}

impl Slot {
    fn overlaps(&self, other: &Self) -> bool {
        self.resource == other.resource && self.start < other.end && other.start < self.end
    }
}
