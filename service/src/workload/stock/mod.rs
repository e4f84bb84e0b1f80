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

use self::api::{AdjustStock, Hold, ImportStock, NewHold, SetStock};
use self::expiry::Expired;
use self::levels::Level;
pub(crate) use self::levels::sold_out;
use super::{Answer, AnyCommand, Command, Decision, Ending, Key, Query, Turn, Workload};
use crate::sql::{Scope, Table};
use crate::value::{Id, Time};

pub(crate) const KIND: &str = "stock";

pub(crate) fn key(sku: &Id) -> Key {
    Key::new(KIND, sku)
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum StockCommand {
    Set(Id, SetStock),
    Increase(Id, AdjustStock),
    Decrease(Id, AdjustStock),
    Import(ImportStock),
    Hold(NewHold),
    End {
        hold: Id,
        ending: Ending,
    },
    /// Frees the units of these SKUs whose holds have run out, and answers with their stocks.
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

    /// Sets many SKUs. Answers 200 with what was [`Imported`](crate::Imported).
    pub fn import_stock(request: ImportStock) -> Self {
        StockCommand::Import(request).into()
    }

    /// Sets units aside. Answers 201 with the [`Hold`].
    pub fn create_hold(request: NewHold) -> Self {
        StockCommand::Hold(request).into()
    }

    /// Takes the held units for good. Answers 200 with the [`Hold`].
    pub fn confirm_hold(id: Id) -> Self {
        Self::end_hold(id, Ending::Confirm)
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
            AnyCommand::Inventory(StockCommand::Decrease(sku, request)) => {
                Some((sku, request.quantity.get()))
            }
            _ => None,
        }
    }

    /// The SKUs of which it may have made more units available.
    pub(crate) fn restocked(&self, answer: Option<&Answer>) -> Vec<Id> {
        use StockCommand::*;
        match &self.0 {
            AnyCommand::Inventory(End { ending, .. }) if *ending != Ending::Confirm => {
                let hold = answer.and_then(|it| serde_json::from_str::<api::Hold>(&it.body).ok());
                let lines = hold.into_iter().flat_map(|hold| hold.lines);
                lines.map(|line| line.sku).collect()
            }
            AnyCommand::Inventory(command @ (Set(..) | Increase(..) | Import(_) | Expire(_))) => {
                Vec::from_iter(Inventory::default().skus(command).into_iter().cloned())
            }
            _ => Vec::new(),
        }
    }
}

impl From<StockCommand> for Command {
    fn from(command: StockCommand) -> Self {
        Self(AnyCommand::Inventory(command))
    }
}

fn named_holds<'a>(commands: &[&'a StockCommand]) -> Vec<&'a Id> {
    let named = commands.iter().filter_map(|command| match command {
        StockCommand::End { hold, .. } => Some(hold),
        _ => None,
    });
    named.collect()
}

/// Some SKUs and holds.
#[derive(Clone, Default)]
pub(crate) struct Inventory {
    found: BTreeMap<Id, Found>,
    levels: BTreeMap<Id, Level>,
    holds: BTreeMap<Id, Hold>,
    expired: Expired,
}

/// A hold, as the look-up saw it.
#[derive(Clone)]
struct Found {
    bytes: usize,
    /// Those of its lines, if it was held. Any other status is final.
    skus: Vec<Id>,
}

impl Inventory {
    fn skus<'a>(&'a self, command: &'a StockCommand) -> Vec<&'a Id> {
        use StockCommand::*;
        match command {
            Set(sku, _) | Increase(sku, _) | Decrease(sku, _) => vec![sku],
            Import(import) => {
                let valid = import.items.iter().flat_map(|entry| &entry.checked);
                valid.map(|item| &item.sku).collect()
            }
            Hold(hold) => hold.lines.iter().map(|line| &line.sku).collect(),
            End { hold, .. } => (self.found.get(hold).iter().flat_map(|it| &it.skus)).collect(),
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
    ];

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
        let found = named_holds(&[command])
            .pop()
            .and_then(|id| self.found.get(id));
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
        time_of: &dyn Fn(&Key) -> Time,
        scope: Scope,
    ) -> Vec<Query<Self>> {
        let new_lines = commands.iter().map(|command| match command {
            StockCommand::Hold(hold) => hold.lines.len(),
            _ => 0,
        });
        self.count_expired(new_lines.sum(), time_of, scope)
    }

    fn decide(&mut self, command: &StockCommand, turn: &mut Turn) -> Decision {
        Ok(match command {
            StockCommand::Set(sku, request) => Answer::ok(&self.set(sku, request, turn)?),
            StockCommand::Increase(sku, request) => Answer::ok(&self.increase(sku, request, turn)?),
            StockCommand::Decrease(sku, request) => Answer::ok(&self.decrease(sku, request, turn)?),
            StockCommand::Import(request) => Answer::ok(&self.import(request, turn)),
            StockCommand::Hold(request) => Answer::created(&self.hold(request, turn)?),
            StockCommand::End { hold, ending } => Answer::ok(&self.end(hold, *ending, turn)?),
            StockCommand::Expire(skus) => Answer::ok(&self.expire(skus, turn)?),
        })
    }
}
