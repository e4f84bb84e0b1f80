//! Stock, its ledger of movements, and holds.

pub(crate) mod api;
mod expiry;
mod holds;
mod levels;
pub(crate) mod tables;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use self::api::{AdjustStock, ConfirmHold, Hold, ImportStock, Line, NewHold, SetStock, UpdateHold};
use self::expiry::Expired;
use self::levels::Level;
pub(crate) use self::levels::sold_out;
use super::{Answer, Clock, Command, Decision, Ending, Key, Operation, Query, Steps, Stop};
use super::{Turn, Undo, UndoMap, Workload};
use crate::sql::{Scope, Table};
use crate::value::{Error, Id, Result};

pub(crate) const KIND: &str = "stock";

pub(crate) fn key(sku: &Id) -> Key {
    Key::new(KIND, sku)
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum StockCommand {
    Set(Id, SetStock),
    Increase(Id, AdjustStock),
    Decrease(Id, AdjustStock),
    Delete(Id),
    Import(ImportStock),
    Hold(NewHold),
    Update(Id, UpdateHold),
    ConfirmIfAvailable(Id),
    End {
        hold: Id,
        ending: Ending,
    },
    /// Frees the units of these SKUs whose holds have run out, and answers with the stocks of those
    /// that exist.
    Expire(Vec<Id>),
}

impl Command {
    /// Sets `on_hand`. Answers 200 with the [`Stock`](crate::Stock).
    pub fn set_stock(sku: Id, request: SetStock) -> Self {
        StockCommand::Set(sku, request).into()
    }

    /// Adds units. Answers 200 with the [`Stock`](crate::Stock).
    pub fn increase_stock(sku: Id, request: AdjustStock) -> Self {
        StockCommand::Increase(sku, request).into()
    }

    /// Takes available units. Answers 200 with the [`Stock`](crate::Stock).
    pub fn decrease_stock(sku: Id, request: AdjustStock) -> Self {
        StockCommand::Decrease(sku, request).into()
    }

    /// Removes a SKU. Answers 200 with its last [`Stock`](crate::Stock).
    pub fn delete_stock(sku: Id) -> Self {
        StockCommand::Delete(sku).into()
    }

    /// Sets many SKUs. Answers 200 with what was [`Imported`](crate::Imported).
    pub fn import_stock(request: ImportStock) -> Self {
        StockCommand::Import(request).into()
    }

    /// Sets units aside. Answers 201 with the [`Hold`].
    pub fn create_hold(request: NewHold) -> Self {
        StockCommand::Hold(request).into()
    }

    /// Changes a hold's lines or its time. Answers 200 with the [`Hold`].
    pub fn update_hold(id: Id, request: UpdateHold) -> Self {
        StockCommand::Update(id, request).into()
    }

    /// Takes the held units for good. Answers 200 with the [`Hold`].
    pub fn confirm_hold(id: Id, request: ConfirmHold) -> Self {
        match request.if_available {
            true => StockCommand::ConfirmIfAvailable(id).into(),
            false => Self::end_hold(id, Ending::Confirm),
        }
    }

    /// Frees the held units. Answers 200 with the [`Hold`].
    pub fn cancel_hold(id: Id) -> Self {
        Self::end_hold(id, Ending::Cancel)
    }

    pub(crate) fn end_hold(hold: Id, ending: Ending) -> Self {
        StockCommand::End { hold, ending }.into()
    }

    /// The SKU and the quantity, if this is a decrease.
    pub(crate) fn as_decrease(&self) -> Option<(&Id, i64)> {
        match &self.0 {
            Steps::One(Operation::Inventory(StockCommand::Decrease(sku, request))) => {
                Some((sku, request.quantity.get()))
            }
            _ => None,
        }
    }

    /// The SKUs that it may have deleted, or of which it may have made more units available.
    pub(crate) fn restocked(&self, answer: Option<&Answer>) -> Vec<Id> {
        use StockCommand::*;
        let (mut skus, nothing) = (Vec::new(), Inventory::default());
        for operation in self.operations() {
            if let Operation::Inventory(
                command @ (Set(..) | Increase(..) | Delete(_) | Import(_)),
            ) = operation
            {
                skus.extend(nothing.skus(command).into_iter().cloned());
            }
        }
        skus.extend(answer.iter().flat_map(|answer| answer.freed.clone()));
        skus
    }
}

impl From<StockCommand> for Command {
    fn from(command: StockCommand) -> Self {
        Operation::Inventory(command).into()
    }
}

impl StockCommand {
    /// The hold that it names.
    fn hold(&self) -> Option<&Id> {
        match self {
            Self::Update(hold, _) | Self::ConfirmIfAvailable(hold) | Self::End { hold, .. } => {
                Some(hold)
            }
            _ => None,
        }
    }

    /// The lines that it would hold.
    fn lines(&self) -> &[Line] {
        match self {
            Self::Hold(request) => &request.lines,
            Self::Update(_, request) => request.lines.as_deref().unwrap_or_default(),
            _ => &[],
        }
    }
}

fn named_holds<'a>(commands: &[&'a StockCommand]) -> Vec<&'a Id> {
    commands.iter().filter_map(|it| it.hold()).collect()
}

/// Some SKUs and holds.
#[derive(Clone, Default)]
pub(crate) struct Inventory {
    found: BTreeMap<Id, Found>,
    levels: UndoMap<Id, Level>,
    holds: UndoMap<Id, Hold>,
    expired: Expired,
}

/// A hold, as the look-up saw it.
#[derive(Clone)]
struct Found {
    bytes: usize,
    is_held: bool,
    /// Those of its lines, if it was held or expired. Any other status is final.
    skus: Vec<Id>,
    reference: Option<Id>,
}

impl Inventory {
    /// The caller's own numbers for what the command does.
    pub(super) fn references<'a>(&'a self, command: &'a StockCommand) -> Vec<&'a Id> {
        use StockCommand::*;
        Vec::from_iter(match command {
            Set(_, request) => request.reference.as_ref(),
            Increase(_, request) | Decrease(_, request) => request.reference.as_ref(),
            Hold(request) => request.reference.as_ref(),
            Import(import) => {
                let valid = import.items.iter().flat_map(|entry| &entry.checked);
                return valid.filter_map(|item| item.reference.as_ref()).collect();
            }
            _ => (command.hold()).and_then(|hold| self.found.get(hold)?.reference.as_ref()),
        })
    }

    fn skus<'a>(&'a self, command: &'a StockCommand) -> Vec<&'a Id> {
        use StockCommand::*;
        match command {
            Set(sku, _) | Increase(sku, _) | Decrease(sku, _) | Delete(sku) => vec![sku],
            Import(import) => {
                let valid = import.items.iter().flat_map(|entry| &entry.checked);
                valid.map(|item| &item.sku).collect()
            }
            Hold(_) | Update(..) | ConfirmIfAvailable(_) | End { .. } => {
                let found = command.hold().and_then(|hold| self.found.get(hold));
                let found =
                    found.filter(|it| it.is_held || matches!(command, ConfirmIfAvailable(_)));
                let wanted = command.lines().iter().map(|line| &line.sku);
                wanted.chain(found.iter().flat_map(|it| &it.skus)).collect()
            }
            Expire(skus) => skus.iter().collect(),
        }
    }
}

impl Workload for Inventory {
    type Command = StockCommand;

    const TABLES: &[&Table] = &[
        &tables::STOCK,
        &tables::MOVEMENTS,
        &tables::HOLDS,
        &tables::HOLD_LINES,
        &tables::HOLD_SKUS,
    ];

    fn check(command: &StockCommand) -> Result<()> {
        match command {
            StockCommand::Update(_, it) if it.lines.is_none() && it.ttl_seconds.is_none() => Err(
                Error::invalid("an edit needs at least one of lines and ttl_seconds"),
            ),
            _ => Ok(()),
        }
    }

    fn is_expiry(command: &StockCommand) -> bool {
        match command {
            StockCommand::End { ending, .. } => *ending == Ending::Expire,
            other => matches!(other, StockCommand::Expire(_)),
        }
    }

    fn look_up(commands: &[&StockCommand], scope: Scope, most_bytes: usize) -> Vec<Query<Self>> {
        match &*named_holds(commands) {
            [] => Vec::new(),
            holds => vec![tables::find_holds(scope, holds, most_bytes)],
        }
    }

    fn stored_bytes(&self, command: &StockCommand) -> usize {
        let found = command.hold().and_then(|id| self.found.get(id));
        found.map_or(0, |found| found.bytes)
    }

    fn keys(&self, command: &StockCommand) -> Vec<Key> {
        self.skus(command).into_iter().map(key).collect()
    }

    fn load(&self, commands: &[&StockCommand], scope: Scope) -> Vec<Query<Self>> {
        let skus = Vec::from_iter(commands.iter().flat_map(|command| self.skus(command)));
        let holds = named_holds(commands);
        let levels = (!skus.is_empty()).then(|| tables::load_levels(scope, &skus));
        let holds = (!holds.is_empty()).then(|| tables::load_holds(scope, &holds));
        levels.into_iter().chain(holds).collect()
    }

    fn follow_up(
        &mut self,
        commands: &[&StockCommand],
        clock: &Clock,
        scope: Scope,
    ) -> Vec<Query<Self>> {
        let new_lines = commands.iter().map(|command| command.lines().len());
        self.count_expired(new_lines.sum(), clock, scope)
    }

    fn expire(&mut self, command: &StockCommand, turn: &mut Turn) -> Result<(), Stop> {
        if !self.expired.lines.is_empty() {
            let skus = Vec::from_iter(self.skus(command).into_iter().cloned());
            skus.iter().for_each(|sku| self.expire_lines(sku, turn));
        }
        (command.hold()).map_or(Ok(()), |hold| self.expire_hold(hold, turn))
    }

    fn decide(&mut self, command: &StockCommand, turn: &mut Turn) -> Decision {
        Ok(match command {
            StockCommand::Set(sku, request) => Answer::ok(&self.set(sku, request, turn)?),
            StockCommand::Increase(sku, request) => Answer::ok(&self.increase(sku, request, turn)?),
            StockCommand::Decrease(sku, request) => Answer::ok(&self.decrease(sku, request, turn)?),
            StockCommand::Delete(sku) => Answer::ok(&self.delete(sku, turn)?),
            StockCommand::Import(request) => Answer::ok(&self.import(request, turn)),
            StockCommand::Hold(request) => Answer::created(&self.hold(request, turn)?),
            StockCommand::End { hold, ending } => Answer::ok(&self.end(hold, *ending, turn)?),
            StockCommand::Update(hold, request) => Answer::ok(&self.update(hold, request, turn)?),
            StockCommand::ConfirmIfAvailable(hold) => {
                Answer::ok(&self.confirm_if_available(hold, turn)?)
            }
            StockCommand::Expire(skus) => {
                let stocks = skus
                    .iter()
                    .filter_map(|sku| Some(self.level(sku)?.view(sku)));
                Answer::ok(&Vec::from_iter(stocks))
            }
        })
    }

    fn state(&mut self) -> Vec<&mut dyn Undo> {
        vec![&mut self.levels, &mut self.holds]
    }
}
