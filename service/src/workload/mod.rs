//! What can be written. A workload knows its keys, its queries and its decisions, and no strategy.

mod contract;
mod fingerprint;
#[cfg(test)]
pub(crate) mod fixture;
pub(crate) mod orders;
pub(crate) mod reservations;
pub(crate) mod stock;

use fencepost::sql::{Row, Rows, Statement};
use serde::{Deserialize, Serialize};

pub use self::contract::Answer;
pub(crate) use self::contract::{Decision, Key, Query, Stop, Turn, Workload};
pub(crate) use self::fingerprint::Fingerprint;
use crate::sql::{Scope, Table};
use crate::value::{Result, Time};

/// Something to write. [`Service::write`](crate::Service::write) runs it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Command(AnyCommand);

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

/// Joins the workloads into one [`Command`] and one [`World`], which follow [`Workload`].
macro_rules! workloads {
    ($($field:ident: $workload:ident),+ $(,)?) => {
        #[derive(Clone, Debug, Serialize, Deserialize)]
        enum AnyCommand {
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

        impl Command {
            pub(crate) fn check(&self) -> Result<()> {
                match &self.0 {
                    $(AnyCommand::$workload(command) => $field::$workload::check(command)),+
                }
            }

            pub(crate) fn is_expiry(&self) -> bool {
                match &self.0 {
                    $(AnyCommand::$workload(command) => $field::$workload::is_expiry(command)),+
                }
            }

            $(
                /// Those of `commands` that are for this workload, if any is.
                fn $field<'a>(
                    commands: &[&'a Self],
                ) -> Option<Vec<&'a <$field::$workload as Workload>::Command>> {
                    let own = commands.iter().filter_map(|command| match &command.0 {
                        AnyCommand::$workload(command) => Some(command),
                        _ => None,
                    });
                    Some(Vec::from_iter(own)).filter(|own| !own.is_empty())
                }
            )+
        }

        impl World {
            pub fn look_up(commands: &[&Command], scope: Scope, most_bytes: usize) -> Queries {
                let mut queries = Queries::default();
                $(if let Some(own) = Command::$field(commands) {
                    let own = $field::$workload::look_up(&own, scope, most_bytes);
                    queries.add(|world| &mut world.$field, own);
                })+
                queries
            }

            pub fn stored_bytes(&self, command: &Command) -> usize {
                match &command.0 {
                    $(AnyCommand::$workload(command) => self.$field.stored_bytes(command)),+
                }
            }

            /// In order, and once each.
            pub fn keys(&self, command: &Command) -> Vec<Key> {
                let mut keys = match &command.0 {
                    $(AnyCommand::$workload(command) => self.$field.keys(command)),+
                };
                keys.sort_unstable();
                keys.dedup();
                keys
            }

            pub fn load(&self, commands: &[&Command], scope: Scope) -> Queries {
                let mut queries = Queries::default();
                $(if let Some(own) = Command::$field(commands) {
                    queries.add(|world| &mut world.$field, self.$field.load(&own, scope));
                })+
                queries
            }

            pub fn follow_up(
                &mut self,
                commands: &[&Command],
                time_of: &dyn Fn(&Key) -> Time,
                scope: Scope,
            ) -> Queries {
                let mut queries = Queries::default();
                $(if let Some(own) = Command::$field(commands) {
                    let own = self.$field.follow_up(&own, time_of, scope);
                    queries.add(|world| &mut world.$field, own);
                })+
                queries
            }

            pub fn decide(&mut self, command: &Command, turn: &mut Turn) -> Decision {
                match &command.0 {
                    $(AnyCommand::$workload(command) => self.$field.decide(command, turn)),+
                }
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
