//! Decisions that change `on_hand`.

use super::api::{AdjustStock, ImportResult, ImportStock, Imported, SetStock, Stock};
use super::tables::{HOLD_LINES, MOVEMENTS, STOCK};
use super::{Inventory, key};
use crate::limits::QUANTITY;
use crate::observer::Event;
use crate::sql::row;
use crate::value::{Code, Error, Id, Result, Time};
use crate::workload::Turn;

const AVAILABLE: &str = "available";

/// The numbers of one SKU.
#[derive(Clone, Copy, Default)]
pub(crate) struct Level {
    pub on_hand: i64,
    /// Without the lines that have expired.
    pub held: i64,
    pub version: i64,
    /// The units of the expired lines that are still stored.
    pub expired: i64,
    /// When its first line expires, until that has been looked into.
    pub first_expiry: Option<Time>,
}

/// A change to one SKU.
#[derive(Default)]
pub(super) struct Change<'a> {
    pub on_hand: i64,
    pub held: i64,
    /// Why `on_hand` changes. With a reason, the ledger gets a movement.
    pub reason: Option<&'static str>,
    pub reference: Option<&'a Id>,
    pub hold: Option<&'a Id>,
}

impl<'a> Change<'a> {
    pub fn movement(reason: &'static str, delta: i64, reference: &'a Option<Id>) -> Self {
        Self {
            on_hand: delta,
            reason: Some(reason),
            reference: reference.as_ref(),
            ..Self::default()
        }
    }
}

impl Level {
    pub fn available(&self) -> i64 {
        self.on_hand - self.held
    }

    fn save(&self, sku: &Id, turn: &mut Turn) {
        let stored = row![sku, self.on_hand, self.held + self.expired, self.version];
        turn.changes.put(&STOCK, stored);
    }

    pub fn view(&self, sku: &Id) -> Stock {
        Stock {
            sku: sku.clone(),
            on_hand: self.on_hand,
            held: self.held,
            available: self.available(),
            version: self.version,
        }
    }
}

impl Inventory {
    /// The level that a decision rests on. A refusal can show expired lines as free too, so their
    /// expiry is recorded whatever is decided. A SKU that does not exist is not guarded, since its
    /// version row could never be deleted.
    pub(super) fn consult(&mut self, sku: &Id, turn: &mut Turn) -> Result<Level> {
        let level = self.levels.get_mut(sku);
        let level = level.ok_or_else(|| Error::not_found("SKU", sku))?;
        turn.guard(key(sku));
        if let Some(lines) = self.expired.lines.remove(sku) {
            for (expires_at, hold, quantity) in lines {
                turn.changes
                    .delete(&HOLD_LINES, row![sku, expires_at, &hold]);
                level.expired -= quantity;
            }
            level.save(sku, turn);
        }
        turn.note(Event::Read(sku, AVAILABLE, &level.available()));
        Ok(*level)
    }

    pub(super) fn expire(&mut self, skus: &[Id], turn: &mut Turn) -> Result<Vec<Stock>> {
        let expire = |sku: &Id| match self.levels.get(sku) {
            // Its expiries are recorded already. Guarding it would only let a sale fail this commit.
            Some(level) if !self.expired.lines.contains_key(sku) => Ok(level.view(sku)),
            _ => Ok(self.consult(sku, turn)?.view(sku)),
        };
        skus.iter().map(expire).collect()
    }

    pub(super) fn set(&mut self, sku: &Id, request: &SetStock, turn: &mut Turn) -> Result<Stock> {
        if !self.levels.contains_key(sku) {
            sku.check_new("sku")?;
        }
        let level = self.consult(sku, turn).unwrap_or_default();
        if let Some(expected) = request.if_version
            && expected.get() != level.version
        {
            let detail = format!("the version is {}, not {}", level.version, expected.get());
            return Err(Error::new(Code::VersionMismatch, detail));
        }
        let quantity = request.quantity.get();
        if quantity < level.held {
            let detail = format!("on_hand cannot be {quantity} while {} are held", level.held);
            return Err(short(vec![sku.clone()], detail));
        }
        let change = Change::movement("set", quantity - level.on_hand, &request.reference);
        Ok(self.apply(sku, change, turn))
    }

    pub(super) fn increase(
        &mut self,
        sku: &Id,
        request: &AdjustStock,
        turn: &mut Turn,
    ) -> Result<Stock> {
        let quantity = request.quantity.get();
        if self.consult(sku, turn)?.on_hand + quantity > QUANTITY {
            return Err(Error::invalid(format!(
                "quantity: would take on_hand past {QUANTITY}"
            )));
        }
        let change = Change::movement("increase", quantity, &request.reference);
        Ok(self.apply(sku, change, turn))
    }

    pub(super) fn decrease(
        &mut self,
        sku: &Id,
        request: &AdjustStock,
        turn: &mut Turn,
    ) -> Result<Stock> {
        let (quantity, available) = (request.quantity.get(), self.consult(sku, turn)?.available());
        if quantity > available {
            return Err(sold_out(sku, quantity, available));
        }
        let change = Change::movement("decrease", -quantity, &request.reference);
        Ok(self.apply(sku, change, turn))
    }

    pub(super) fn import(&mut self, request: &ImportStock, turn: &mut Turn) -> Imported {
        let mut items = Vec::new();
        for entry in &request.items {
            let outcome = entry.checked.clone().and_then(|item| {
                let set = SetStock {
                    quantity: item.quantity,
                    if_version: item.if_version,
                    reference: item.reference,
                };
                self.set(&item.sku, &set, turn)
            });
            let error = outcome.as_ref().err().cloned();
            items.push(ImportResult {
                sku: entry.sku(),
                status: error.as_ref().map_or(200, |error| error.code.status()),
                stock: outcome.ok(),
                error,
            });
        }
        let failed = items.iter().filter(|item| item.error.is_some()).count();
        Imported {
            succeeded: items.len() - failed,
            failed,
            items,
        }
    }

    /// The only place where `on_hand` changes, so the ledger cannot miss a movement.
    pub(super) fn apply(&mut self, sku: &Id, change: Change, turn: &mut Turn) -> Stock {
        turn.guard(key(sku));
        let level = self.levels.entry(sku.clone()).or_default();
        level.on_hand += change.on_hand;
        level.held += change.held;
        level.version += 1;
        level.save(sku, turn);
        if let Some(reason) = change.reason {
            let id = format!("{}-{}", turn.id, turn.changes.count());
            let movement = row![
                sku,
                level.version,
                id,
                change.on_hand,
                reason,
                change.reference,
                change.hold,
                turn.now,
            ];
            turn.changes.put(&MOVEMENTS, movement);
        }
        turn.note(Event::Wrote(sku, AVAILABLE, &level.available()));
        level.view(sku)
    }
}

/// The refusal of a decrease.
pub(crate) fn sold_out(sku: &Id, wanted: i64, available: i64) -> Error {
    let detail = format!("{wanted} wanted, and {available} available");
    Error {
        available: Some(available),
        ..short(vec![sku.clone()], detail)
    }
}

pub(super) fn short(skus: Vec<Id>, detail: String) -> Error {
    Error {
        skus: skus.into(),
        ..Error::new(Code::InsufficientStock, detail)
    }
}
