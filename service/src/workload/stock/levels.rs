//! Decisions that change `on_hand`.

use super::api::{AdjustStock, MovementReason, SetStock, Stock};
use super::api::{ImportResult, ImportStock, Imported};
use super::tables::{HOLD_LINES, MOVEMENTS, STOCK};
use super::{Inventory, key};
use crate::limits::QUANTITY;
use crate::observer::Event;
use crate::sql::row;
use crate::value::{Code, Count, Error, Id, Result, Shortage, Time, name};
use crate::workload::Turn;

const AVAILABLE: &str = "available";
const CHANGED: &str = "stock.changed";

/// The numbers of one SKU.
#[derive(Clone, Copy, Default)]
pub(crate) struct Level {
    pub on_hand: i64,
    /// Without the lines that have expired.
    pub held: i64,
    pub version: i64,
    /// The units of the expired lines that are still stored.
    pub expired: i64,
    /// What `expired` was when it was last written. If that differs, `held` has moved since.
    pub announced_expired: i64,
    pub is_deleted: bool,
    /// When its first line expires, until that has been looked into.
    pub first_expiry: Option<Time>,
}

/// A change to one SKU.
#[derive(Default)]
pub(super) struct Change<'a> {
    pub on_hand: i64,
    pub held: i64,
    /// Why `on_hand` changes. With a reason, the ledger gets a movement.
    pub reason: Option<MovementReason>,
    pub reference: Option<&'a Id>,
    pub hold: Option<&'a Id>,
}

impl<'a> Change<'a> {
    pub fn held(held: i64) -> Self {
        Self {
            held,
            ..Self::default()
        }
    }

    pub fn movement(reason: MovementReason, delta: i64, reference: &'a Option<Id>) -> Self {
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
    /// The level that a decision rests on. A SKU that does not exist is not guarded, since its
    /// version row could never be deleted.
    pub(super) fn consult(&self, sku: &Id, turn: &mut Turn) -> Result<Level> {
        let level = self
            .level(sku)
            .ok_or_else(|| Error::not_found("SKU", sku))?;
        turn.guard(key(sku));
        turn.note(Event::Read(sku, AVAILABLE, &level.available()));
        Ok(*level)
    }

    pub(super) fn level(&self, sku: &Id) -> Option<&Level> {
        self.levels.get(sku).filter(|level| !level.is_deleted)
    }

    /// Records the expiry of the SKU's lines, if it has any to record. Otherwise it is not guarded,
    /// which would only let a sale fail this commit.
    pub(super) fn expire_lines(&mut self, sku: &Id, turn: &mut Turn) {
        let Some((lines, mut level)) =
            (self.expired.lines.remove(sku)).zip(self.levels.get(sku).copied())
        else {
            return;
        };
        turn.guard(key(sku));
        if level.expired != level.announced_expired && !level.is_deleted {
            turn.announce(CHANGED, &level.view(sku));
            turn.freed.push(sku.clone());
        }
        for (expires_at, hold, quantity) in lines {
            (turn.changes).delete(&HOLD_LINES, row![sku, expires_at, &hold]);
            level.expired -= quantity;
        }
        self.save(sku, level, turn);
    }

    /// Its row stays, so that it goes on from its version if it is made again.
    pub(super) fn delete(&mut self, sku: &Id, turn: &mut Turn) -> Result<Stock> {
        let level = self.consult(sku, turn)?;
        if level.held > 0 {
            let detail = format!("{} units are held: cancel their holds first", level.held);
            return Err(Error::new(Code::InUse, detail));
        }
        let change = Change::movement(MovementReason::Delete, -level.on_hand, &None);
        self.record(sku, change, turn);
        turn.announce("stock.deleted", &level.view(sku));
        Ok(level.view(sku))
    }

    pub(super) fn set(&mut self, sku: &Id, request: &SetStock, turn: &mut Turn) -> Result<Stock> {
        if !self.levels.contains_key(sku) {
            sku.check_new("sku")?;
        }
        let level = self.consult(sku, turn).unwrap_or_default();
        check_version(request.if_version, level.version)?;
        let quantity = request.quantity.get();
        if quantity < level.held {
            let detail = format!("on_hand cannot be {quantity} while {} are held", level.held);
            let shortage = Shortage::of(sku, level.on_hand - quantity, level.available());
            return Err(short(shortage, detail));
        }
        let change = Change::movement(
            MovementReason::Set,
            quantity - level.on_hand,
            &request.reference,
        );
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
        let change = Change::movement(MovementReason::Increase, quantity, &request.reference);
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
        let change = Change::movement(MovementReason::Decrease, -quantity, &request.reference);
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

    pub(super) fn apply(&mut self, sku: &Id, change: Change, turn: &mut Turn) -> Stock {
        let stock = self.record(sku, change, turn).view(sku);
        turn.announce(CHANGED, &stock);
        stock
    }

    /// The only place where `on_hand` changes, so the ledger cannot miss a movement.
    fn record(&mut self, sku: &Id, change: Change, turn: &mut Turn) -> Level {
        turn.guard(key(sku));
        let mut level = self.levels.get(sku).copied().unwrap_or_default();
        level.on_hand += change.on_hand;
        level.held += change.held;
        level.version += 1;
        level.is_deleted = change.reason == Some(MovementReason::Delete);
        self.save(sku, level, turn);
        if let Some(reason) = change.reason {
            let id = format!("{}-{}", turn.id, turn.changes.bytes());
            let movement = row![
                sku,
                level.version,
                id,
                change.on_hand,
                name(reason),
                change.reference,
                change.hold,
                turn.now,
            ];
            turn.changes.put(&MOVEMENTS, movement);
        }
        if change.held < change.on_hand.min(0) {
            turn.freed.push(sku.clone());
        }
        turn.note(Event::Wrote(sku, AVAILABLE, &level.available()));
        level
    }

    fn save(&mut self, sku: &Id, level: Level, turn: &mut Turn) {
        let (held, deleted) = (level.held + level.expired, i64::from(level.is_deleted));
        let stored = row![
            sku,
            level.on_hand,
            held,
            level.version,
            level.expired,
            deleted
        ];
        turn.changes.put(&STOCK, stored);
        self.levels.insert(sku.clone(), level);
    }
}

pub(super) fn check_version(expected: Option<Count>, version: i64) -> Result<()> {
    match expected.map(Count::get) {
        Some(expected) if expected != version => {
            let detail = format!("the version is {version}, not {expected}");
            Err(Error::new(Code::VersionMismatch, detail))
        }
        _ => Ok(()),
    }
}

/// The refusal of a decrease.
pub(crate) fn sold_out(sku: &Id, wanted: i64, available: i64) -> Error {
    let detail = format!("{wanted} wanted, and {available} available");
    Error {
        available: Some(available),
        ..short(Shortage::of(sku, wanted, available), detail)
    }
}

pub(super) fn short(shortages: impl IntoIterator<Item = Shortage>, detail: String) -> Error {
    let shortages = Box::<[Shortage]>::from_iter(shortages);
    Error {
        skus: shortages.iter().map(|it| it.sku.clone()).collect(),
        shortages,
        ..Error::new(Code::InsufficientStock, detail)
    }
}

impl Shortage {
    /// `None` if there are enough.
    pub(super) fn of(sku: &Id, requested: i64, available: i64) -> Option<Self> {
        (requested > available).then(|| Self {
            sku: sku.clone(),
            requested,
            available,
        })
    }
}
