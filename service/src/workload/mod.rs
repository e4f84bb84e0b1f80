//! What can be written. A workload knows its keys, its queries and its decisions, and no strategy.

mod contract;
pub(crate) mod orders;
pub(crate) mod reservations;
mod status;
pub(crate) mod stock;

use fencepost::sql::{Row, Statement};
use serde::{Deserialize, Serialize};

pub(crate) use self::contract::{Decision, Key, Query, Stop, Turn, Workload};
pub use self::status::Status;
use crate::sql::{Scope, Table};
use crate::{Result, Time};

/// Something to write. [`Service::write`](crate::Service::write) runs it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Command(AnyCommand);

/// Takes one row of a query's result into the [`World`].
pub(crate) type Absorb = Box<dyn Fn(&mut World, &Row) -> Result<()> + Send + Sync>;

/// Joins the workloads into one [`Command`] and one [`World`].
macro_rules! workloads {
    ($($field:ident: $workload:ident),+ $(,)?) => {
        #[derive(Clone, Debug, Serialize, Deserialize)]
        enum AnyCommand {
            $($workload(<$field::$workload as Workload>::Command)),+
        }

        /// What has been loaded of every workload.
        #[derive(Default)]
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

            pub(crate) fn lookup(&self, scope: Scope) -> Option<Statement> {
                match &self.0 {
                    $(AnyCommand::$workload(command) => $field::$workload::lookup(command, scope)),+
                }
            }

            pub(crate) fn locate(&mut self, row: Option<&Row>) -> Result<()> {
                match &mut self.0 {
                    $(AnyCommand::$workload(command) => $field::$workload::locate(command, row)),+
                }
            }

            /// Its keys, in order and once each.
            pub(crate) fn keys(&self) -> Vec<Key> {
                let mut keys = match &self.0 {
                    $(AnyCommand::$workload(command) => $field::$workload::keys(command)),+
                };
                keys.sort_unstable();
                keys.dedup();
                keys
            }
        }

        impl World {
            /// The queries that load all that `commands` need.
            pub fn queries(commands: &[&Command], scope: Scope) -> (Vec<Statement>, Vec<Absorb>) {
                let (mut statements, mut absorbers) = (Vec::new(), Vec::<Absorb>::new());
                $(
                    let own = commands.iter().filter_map(|command| match &command.0 {
                        AnyCommand::$workload(command) => Some(command),
                        _ => None,
                    });
                    let queries = match Vec::from_iter(own).as_slice() {
                        [] => Vec::new(),
                        own => $field::$workload::queries(own, scope),
                    };
                    for Query(statement, absorb) in queries {
                        statements.push(statement);
                        absorbers.push(Box::new(move |world, row| absorb(&mut world.$field, row)));
                    }
                )+
                (statements, absorbers)
            }

            pub fn judged_at(&self) -> Time {
                Time::default()$(.max(self.$field.judged_at()))+
            }

            pub fn covers(&self, command: &Command) -> bool {
                match &command.0 {
                    $(AnyCommand::$workload(command) => self.$field.covers(command)),+
                }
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
