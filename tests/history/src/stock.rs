//! Some SKUs, and holds that span them.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::check::{Model, Outcome, refusal, text};

/// The units of each SKU.
type Lines = BTreeMap<String, i64>;

#[derive(Debug, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Request {
    Read {
        sku: String,
    },
    Set {
        sku: String,
        quantity: i64,
    },
    /// An increase or a decrease.
    Adjust {
        sku: String,
        delta: i64,
    },
    Delete {
        sku: String,
    },
    Hold {
        lines: Lines,
    },
    Edit {
        id: String,
        lines: Option<Lines>,
        ttl_seconds: Option<u32>,
        if_version: Option<i64>,
    },
    Confirm {
        id: String,
        #[serde(default)]
        if_available: bool,
    },
    Cancel {
        id: String,
    },
    ReadHold {
        id: String,
    },
    /// A time has come. Nobody sends this: the run adds one for each time that a hold was given.
    Expire {
        id: String,
        at: String,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stock {
    levels: BTreeMap<String, Level>,
    holds: BTreeMap<String, Hold>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Level {
    exists: bool,
    on_hand: i64,
    held: i64,
    version: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Hold {
    status: &'static str,
    lines: Lines,
    expires_at: String,
    version: i64,
}

impl Model for Stock {
    type Request = Request;

    fn run(&mut self, request: &Request, answer: &Value) -> Outcome {
        let mut reply = match request {
            Request::Read { sku } => Ok(self.level(sku)?.view()),
            Request::Set { sku, quantity } => {
                let level = self.levels.entry(sku.clone()).or_default();
                level.exists = true;
                level.adjust(quantity - level.on_hand)
            }
            Request::Adjust { sku, delta } => self.level(sku)?.adjust(*delta),
            Request::Delete { sku } => self.level(sku)?.delete(),
            Request::Hold { lines } => {
                self.exchange(&Lines::new(), lines)?;
                let hold = Hold {
                    status: "held",
                    lines: lines.clone(),
                    expires_at: text(answer, "expires_at"),
                    version: 0,
                };
                Ok(self.save(&text(answer, "id"), hold))
            }
            Request::Edit {
                id,
                lines,
                ttl_seconds,
                if_version,
            } => {
                let expires_at = ttl_seconds.map(|_| text(answer, "expires_at"));
                self.edit(id, lines.as_ref(), expires_at, *if_version)
            }
            Request::Confirm { id, if_available } => match self.hold(id)? {
                hold if hold.status == "expired" && *if_available => self.confirm_late(id, hold),
                hold => self.end(id, hold, "confirmed"),
            },
            Request::Cancel { id } => self.end(id, self.hold(id)?, "cancelled"),
            Request::ReadHold { id } => Ok(self.hold(id)?.view()),
            Request::Expire { id, at } => self.expire(id, at),
        }?;
        // In a history that began under 0.1.0, holds have no versions.
        if answer["lines"].is_array() && answer["version"].is_null() {
            reply["version"] = Value::Null;
        }
        Ok(reply)
    }
}

impl Stock {
    fn level(&mut self, sku: &str) -> Result<&mut Level, Value> {
        let level = self.levels.get_mut(sku).filter(|level| level.exists);
        level.ok_or(refusal("not_found"))
    }

    fn hold(&self, id: &str) -> Result<Hold, Value> {
        self.holds.get(id).cloned().ok_or(refusal("not_found"))
    }

    fn save(&mut self, id: &str, mut hold: Hold) -> Value {
        hold.version += 1;
        let view = hold.view();
        self.holds.insert(id.into(), hold);
        view
    }

    /// Holds `new` in place of `old`. A SKU whose quantity stays keeps its version.
    fn exchange(&mut self, old: &Lines, new: &Lines) -> Result<(), Value> {
        let mut is_short = false;
        for sku in BTreeSet::from_iter(old.keys().chain(new.keys())) {
            let more = new.get(sku).unwrap_or(&0) - old.get(sku).unwrap_or(&0);
            let level = self.level(sku)?;
            is_short |= more > level.available();
            if more != 0 {
                level.change(0, more);
            }
        }
        match is_short {
            true => Err(refusal("insufficient_stock")),
            false => Ok(()),
        }
    }

    fn edit(
        &mut self,
        id: &str,
        lines: Option<&Lines>,
        expires_at: Option<String>,
        if_version: Option<i64>,
    ) -> Outcome {
        let mut hold = self.hold(id)?;
        if hold.status != "held" {
            return Err(hold.not_held());
        }
        if if_version.is_some_and(|version| version != hold.version) {
            return Err(refusal("version_mismatch"));
        }
        if let Some(lines) = lines {
            self.exchange(&hold.lines, lines)?;
            hold.lines = lines.clone();
        }
        hold.expires_at = expires_at.unwrap_or(hold.expires_at);
        Ok(self.save(id, hold))
    }

    fn end(&mut self, id: &str, hold: Hold, status: &'static str) -> Outcome {
        if hold.status == status {
            return Ok(hold.view());
        }
        if hold.status != "held" {
            return Err(hold.not_held());
        }
        for (sku, units) in &hold.lines {
            let sold = if status == "confirmed" { *units } else { 0 };
            self.level(sku)?.change(-sold, -units);
        }
        Ok(self.save(id, Hold { status, ..hold }))
    }

    fn confirm_late(&mut self, id: &str, hold: Hold) -> Outcome {
        for (sku, units) in &hold.lines {
            let level = self.level(sku).or(Err(refusal("insufficient_stock")))?;
            level.adjust(-units)?;
        }
        let status = "confirmed";
        Ok(self.save(id, Hold { status, ..hold }))
    }

    /// It frees the units, and raises no SKU's version.
    fn expire(&mut self, id: &str, at: &str) -> Outcome {
        let (hold, status) = (self.hold(id)?, "expired");
        if hold.status == "held" && hold.expires_at == at {
            for (sku, units) in &hold.lines {
                self.level(sku)?.held -= units;
            }
            self.save(id, Hold { status, ..hold });
        }
        Ok(json!({}))
    }
}

impl Level {
    fn available(&self) -> i64 {
        self.on_hand - self.held
    }

    fn adjust(&mut self, delta: i64) -> Outcome {
        if self.available() + delta < 0 {
            return Err(refusal("insufficient_stock"));
        }
        self.change(delta, 0);
        Ok(self.view())
    }

    fn delete(&mut self) -> Outcome {
        if self.held > 0 {
            return Err(refusal("in_use"));
        }
        let last = self.view();
        self.change(-self.on_hand, 0);
        self.exists = false;
        Ok(last)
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

impl Hold {
    fn not_held(&self) -> Value {
        json!({ "code": "not_held", "current_status": self.status })
    }

    /// The run sends lines in the order of their SKUs.
    fn view(&self) -> Value {
        let line = |(sku, quantity)| json!({ "sku": sku, "quantity": quantity });
        json!({
            "status": self.status,
            "lines": Value::from_iter(self.lines.iter().map(line)),
            "expires_at": self.expires_at,
            "version": self.version,
        })
    }
}
