//! Stock, its ledger of movements, and holds.

pub(crate) mod api;
mod holds;
mod levels;
mod reads;
mod tables;

use std::collections::BTreeMap;

use fencepost::sql::{Row, Statement};
use serde::{Deserialize, Serialize};

use self::api::{AdjustStock, Hold, ImportStock, NewHold, SetStock};
use self::levels::Level;
use super::status::Ending;
use super::{AnyCommand, Command, Decision, Key, Query, Status, Turn, Workload};
use crate::sql::{Scope, Table};
use crate::{Answer, Id, Result, Time};

const KIND: &str = "stock";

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
        /// Those of its lines, if the lookup found it held. Any other status is final.
        skus: Vec<Id>,
    },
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

    fn end_hold(hold: Id, ending: Ending) -> Self {
        let skus = Vec::new();
        StockCommand::End { hold, ending, skus }.into()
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

    /// Whether it can make more units of its keys available.
    pub(crate) fn may_restock(&self) -> bool {
        use StockCommand::*;
        let AnyCommand::Inventory(command) = &self.0 else {
            return false;
        };
        match command {
            Set(..) | Increase(..) | Import(_) => true,
            End { ending, .. } => *ending != Ending::Confirm,
            Decrease(..) | Hold(_) => false,
        }
    }
}

impl From<StockCommand> for Command {
    fn from(command: StockCommand) -> Self {
        Self(AnyCommand::Inventory(command))
    }
}

impl StockCommand {
    fn skus(&self) -> Vec<&Id> {
        match self {
            Self::Set(sku, _) | Self::Increase(sku, _) | Self::Decrease(sku, _) => vec![sku],
            Self::Import(import) => {
                let valid = import.items.iter().flat_map(|entry| &entry.checked);
                valid.map(|item| &item.sku).collect()
            }
            Self::Hold(hold) => hold.lines.iter().map(|line| &line.sku).collect(),
            Self::End { skus, .. } => skus.iter().collect(),
        }
    }

    fn hold(&self) -> Option<&Id> {
        match self {
            Self::End { hold, .. } => Some(hold),
            _ => None,
        }
    }
}

/// Some SKUs and holds.
#[derive(Default)]
pub(crate) struct Inventory {
    levels: BTreeMap<Id, Level>,
    holds: BTreeMap<Id, Hold>,
    /// Every line that expires by this time has been taken out of its level's `held`.
    lapsed_to: Time,
}

impl Workload for Inventory {
    type Command = StockCommand;

    const TABLES: &[&Table] = &[
        &tables::STOCK,
        &tables::MOVEMENTS,
        &tables::HOLDS,
        &tables::HOLD_LINES,
    ];

    fn lookup(command: &StockCommand, scope: Scope) -> Option<Statement> {
        Some(tables::select_holds(scope, &[command.hold()?]))
    }

    fn locate(command: &mut StockCommand, row: Option<&Row>) -> Result<()> {
        if let (StockCommand::End { skus, .. }, Some(row)) = (command, row) {
            let hold = tables::hold(row)?;
            if hold.status == Status::Held {
                *skus = hold.lines.into_iter().map(|line| line.sku).collect();
            }
        }
        Ok(())
    }

    fn keys(command: &StockCommand) -> Vec<Key> {
        let skus = command.skus().into_iter();
        skus.map(|sku| Key::new(KIND, sku)).collect()
    }

    fn queries(commands: &[&StockCommand], scope: Scope) -> Vec<Query<Self>> {
        let skus = Vec::from_iter(commands.iter().flat_map(|command| command.skus()));
        let holds = Vec::from_iter(commands.iter().filter_map(|command| command.hold()));
        let mut queries = Vec::new();
        if !skus.is_empty() {
            queries.extend(tables::load_levels(scope, &skus));
        }
        if !holds.is_empty() {
            queries.push(tables::load_holds(scope, &holds));
        }
        queries
    }

    fn judged_at(&self) -> Time {
        self.lapsed_to
    }

    fn covers(&self, command: &StockCommand) -> bool {
        let is_steady = |sku| self.levels.get(sku).is_some_and(|level| !level.lapses_soon);
        command.hold().is_none() && command.skus().into_iter().all(is_steady)
    }

    fn decide(&mut self, command: &StockCommand, turn: &mut Turn) -> Decision {
        Ok(match command {
            StockCommand::Set(sku, request) => Answer::ok(&self.set(sku, request, turn)?),
            StockCommand::Increase(sku, request) => Answer::ok(&self.increase(sku, request, turn)?),
            StockCommand::Decrease(sku, request) => Answer::ok(&self.decrease(sku, request, turn)?),
            StockCommand::Import(request) => Answer::ok(&self.import(request, turn)),
            StockCommand::Hold(request) => Answer::created(&self.hold(request, turn)?),
            StockCommand::End { hold, ending, .. } => Answer::ok(&self.end(hold, *ending, turn)?),
        })
    }
}
