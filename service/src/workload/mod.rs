//! What can be written. A workload knows its keys, its queries and its decisions, and no strategy.

mod command;
mod contract;
mod fingerprint;
#[cfg(test)]
pub(crate) mod fixture;
pub(crate) mod orders;
pub(crate) mod reservations;
pub(crate) mod stock;
mod subject;
mod undo;

use fencepost::sql::{Row, Rows, Statement};
use serde::{Deserialize, Serialize};

pub use self::command::Command;
use self::command::Steps;
pub use self::contract::Answer;
pub(crate) use self::contract::{Clock, Decision, Key, Loaded, Query, Stop, Turn, Workload};
pub(crate) use self::fingerprint::Fingerprint;
use self::undo::{Undo, UndoMap};
use crate::sql::{Scope, Table};
use crate::value::{Result, Time};

/// What a command does to a hold, or to a reservation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Ending {
    Confirm,
    Cancel,
    /// Records its expiry, if its time has passed.
    Expire,
}

/// Takes the rows of each statement of a [`Queries`] into the [`World`].
pub(crate) type Absorb = Box<dyn Fn(&mut World, &Row) -> Result<()> + Send + Sync>;

/// The queries of every workload.
#[derive(Default)]
pub(crate) struct Queries {
    pub statements: Vec<Statement>,
    absorbers: Vec<Absorb>,
}

impl Queries {
    fn add<W: Workload + 'static>(&mut self, part: fn(&mut World) -> &mut W, own: Vec<Query<W>>) {
        for Query(statement, absorb) in own {
            self.statements.push(statement);
            (self.absorbers).push(Box::new(move |world, row| absorb(part(world), row)));
        }
    }

    pub fn absorb(&self, results: Vec<Rows>, world: &mut World) -> Result<()> {
        let mut results = self.absorbers.iter().zip(results);
        results.try_for_each(|(absorb, rows)| rows.iter().try_for_each(|row| absorb(world, row)))
    }
}

/// Joins the workloads into one [`Operation`] and one [`World`], which follow [`Workload`].
macro_rules! workloads {
    ($($field:ident: $workload:ident),+ $(,)?) => {
        #[derive(Clone, Debug, Serialize, Deserialize)]
        enum Operation {
            $($workload(<$field::$workload as Workload>::Command)),+
        }

        /// What has been loaded of every workload.
        #[derive(Clone, Default)]
        pub(crate) struct World {
            $($field: $field::$workload),+
        }

        pub(crate) fn tables() -> impl Iterator<Item = &'static Table> {
            [$($field::$workload::TABLES),+].into_iter().flatten().copied()
        }

        impl Operation {
            fn check(&self) -> Result<()> {
                match self {
                    $(Self::$workload(command) => $field::$workload::check(command)),+
                }
            }

            fn is_expiry(&self) -> bool {
                match self {
                    $(Self::$workload(command) => $field::$workload::is_expiry(command)),+
                }
            }

            $(
                /// What `commands` have for this workload, if they have anything.
                fn $field<'a>(
                    commands: &[&'a Command],
                ) -> Option<Vec<&'a <$field::$workload as Workload>::Command>> {
                    let operations = commands.iter().flat_map(|command| command.operations());
                    let own = operations.filter_map(|operation| match operation {
                        Self::$workload(command) => Some(command),
                        _ => None,
                    });
                    Some(Vec::from_iter(own)).filter(|own| !own.is_empty())
                }
            )+
        }

        impl World {
            pub fn look_up(commands: &[&Command], scope: Scope, most_bytes: usize) -> Queries {
                let mut queries = Queries::default();
                $(if let Some(own) = Operation::$field(commands) {
                    let own = $field::$workload::look_up(&own, scope, most_bytes);
                    queries.add(|world| &mut world.$field, own);
                })+
                queries
            }

            fn stored_bytes_of(&self, operation: &Operation) -> usize {
                match operation {
                    $(Operation::$workload(command) => self.$field.stored_bytes(command)),+
                }
            }

            fn keys_of(&self, operation: &Operation) -> Vec<Key> {
                match operation {
                    $(Operation::$workload(command) => self.$field.keys(command)),+
                }
            }

            pub fn load(&self, commands: &[&Command], scope: Scope) -> Queries {
                let mut queries = Queries::default();
                $(if let Some(own) = Operation::$field(commands) {
                    queries.add(|world| &mut world.$field, self.$field.load(&own, scope));
                })+
                queries
            }

            pub fn review(&mut self, commands: &[&Command], now: Time, next: &mut Self) -> Loaded {
                let mut loaded = Loaded::Enough;
                $(if let Some(own) = Operation::$field(commands) {
                    loaded = loaded.max(self.$field.review(&own, now, &mut next.$field));
                })+
                loaded
            }

            pub fn follow_up(&mut self, commands: &[&Command], clock: &Clock, scope: Scope) -> Queries {
                let mut queries = Queries::default();
                $(if let Some(own) = Operation::$field(commands) {
                    let own = self.$field.follow_up(&own, clock, scope);
                    queries.add(|world| &mut world.$field, own);
                })+
                queries
            }

            fn expire(&mut self, operation: &Operation, turn: &mut Turn) -> Result<(), Stop> {
                match operation {
                    $(Operation::$workload(command) => self.$field.expire(command, turn)),+
                }
            }

            fn decide_one(&mut self, operation: &Operation, turn: &mut Turn) -> Decision {
                match operation {
                    $(Operation::$workload(command) => self.$field.decide(command, turn)),+
                }
            }

            fn state(&mut self) -> Vec<&mut dyn Undo> {
                [$(self.$field.state()),+].into_iter().flatten().collect()
            }
        }
    };
}

// A new workload is a module that implements `Workload`, and an entry here.
workloads! {
    stock: Inventory,
    reservations: Calendar,
    orders: Brokerage,
}
