//! Decisions that change `on_hand`.

use super::Inventory;
use super::api::{AdjustStock, ImportResult, ImportStock, Imported, SetStock, Stock};
use super::tables::{DELETE_LINES_OF_SKU, MOVEMENTS, STOCK};
use crate::limits::QUANTITY;
use crate::sql::row;
use crate::workload::Turn;
use crate::{Code, Error, Id, Result};

const AVAILABLE: &str = "available";

/// The numbers of one SKU.
#[derive(Clone, Copy, Default)]
pub(super) struct Level {
    pub on_hand: i64,
    /// Without the lines that have expired.
    pub held: i64,
    pub version: i64,
    /// Whether expired lines are still stored.
    pub has_lapsed_lines: bool,
    /// Whether a line expires while this state could still be reused.
    pub lapses_soon: bool,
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
    pub(super) fn level(&mut self, sku: &Id) -> Result<&mut Level> {
        let level = self.levels.get_mut(sku);
        level.ok_or_else(|| Error::not_found("SKU", sku))
    }

    /// The level that a decision rests on.
    pub(super) fn consult(&mut self, sku: &Id, turn: &mut Turn) -> Result<Level> {
        let level = *self.level(sku)?;
        turn.saw(sku, AVAILABLE, &level.available());
        Ok(level)
    }

    pub(super) fn set(&mut self, sku: &Id, request: &SetStock, turn: &mut Turn) -> Result<Stock> {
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
            return Err(Error::sold_out(sku, quantity, available));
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

    /// The only place where a level changes, so the ledger cannot miss a movement.
    pub(super) fn apply(&mut self, sku: &Id, change: Change, turn: &mut Turn) -> Stock {
        let level = self.levels.entry(sku.clone()).or_default();
        level.on_hand += change.on_hand;
        level.held += change.held;
        level.version += 1;
        if std::mem::take(&mut level.has_lapsed_lines) {
            let lapsed = format!("AND expires_at <= {}", self.lapsed_to.ms());
            turn.writes.amend(&DELETE_LINES_OF_SKU, sku, lapsed);
        }
        let stored = row![sku, level.on_hand, level.held, level.version];
        turn.writes.put(&STOCK, stored);
        if let Some(reason) = change.reason {
            let id = format!("{}-{}", turn.id, turn.writes.count());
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
            turn.writes.put(&MOVEMENTS, movement);
        }
        turn.left(sku, AVAILABLE, &level.available());
        level.view(sku)
    }
}

impl Error {
    /// The refusal of a decrease.
    pub(crate) fn sold_out(sku: &Id, wanted: i64, available: i64) -> Self {
        let detail = format!("{wanted} wanted, and {available} available");
        Self {
            available: Some(available),
            ..short(vec![sku.clone()], detail)
        }
    }
}

pub(super) fn short(skus: Vec<Id>, detail: String) -> Error {
    Error {
        skus: skus.into(),
        ..Error::new(Code::InsufficientStock, detail)
    }
}
