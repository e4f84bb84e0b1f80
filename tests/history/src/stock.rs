//! Some SKUs, and holds that span them.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::check::{Model, refusal};

#[derive(Debug, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Request {
    Read {
        sku: String,
    },
    /// Creates the SKU, increases it or decreases it.
    Adjust {
        sku: String,
        delta: i64,
    },
    /// Holds one unit of every SKU.
    Hold,
    Confirm {
        id: String,
    },
    Cancel {
        id: String,
    },
    ReadHold {
        id: String,
    },
    /// The time of a hold has come. Nobody sends this: the run adds one for each hold.
    Expire {
        id: String,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stock {
    levels: BTreeMap<String, Level>,
    statuses: BTreeMap<String, &'static str>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Level {
    on_hand: i64,
    held: i64,
    version: i64,
}

impl Model for Stock {
    type Request = Request;

    fn run(&mut self, request: &Request, new_id: &str) -> Value {
        match request {
            Request::Read { sku } => {
                (self.levels.get(sku)).map_or(refusal("not_found"), Level::view)
            }
            Request::Adjust { sku, delta } => {
                let level = self.levels.entry(sku.clone()).or_default();
                if level.available() + delta < 0 {
                    return refusal("insufficient_stock");
                }
                level.change(*delta, 0);
                level.view()
            }
            Request::Hold if self.levels.values().any(|level| level.available() < 1) => {
                refusal("insufficient_stock")
            }
            Request::Hold => self.enter(new_id, "held", 0, 1),
            Request::Confirm { id } => self.end(id, "confirmed", -1),
            Request::Cancel { id } => self.end(id, "cancelled", 0),
            Request::ReadHold { id } => json!({ "status": self.statuses.get(id) }),
            Request::Expire { id } => self.expire(id),
        }
    }
}

impl Stock {
    fn end(&mut self, id: &str, ending: &'static str, on_hand: i64) -> Value {
        match self.statuses.get(id).copied() {
            None => refusal("not_found"),
            Some("held") => self.enter(id, ending, on_hand, -1),
            Some(status) if status == ending => json!({ "status": status }),
            Some(status) => json!({ "code": "not_held", "current_status": status }),
        }
    }

    /// It frees the units, and raises no version.
    fn expire(&mut self, id: &str) -> Value {
        match self.statuses.get_mut(id) {
            None => return refusal("not_found"),
            Some(status @ &mut "held") => {
                *status = "expired";
                self.levels.values_mut().for_each(|level| level.held -= 1);
            }
            Some(_) => {}
        }
        json!({})
    }

    fn enter(&mut self, id: &str, status: &'static str, on_hand: i64, held: i64) -> Value {
        for level in self.levels.values_mut() {
            level.change(on_hand, held);
        }
        self.statuses.insert(id.into(), status);
        json!({ "status": status })
    }
}

impl Level {
    fn available(&self) -> i64 {
        self.on_hand - self.held
    }

    fn change(&mut self, on_hand: i64, held: i64) {
        self.on_hand += on_hand;
        self.held += held;
        self.version += 1;
    }

    fn view(&self) -> Value {
        json!({ "on_hand": self.on_hand, "held": self.held, "version": self.version })
    }
}
