//! Keeps invisible characters out of new resources and customers. Neither needs a row of its own,
//! so a name is new unless it is declared or a stored reservation has it.

use std::collections::BTreeSet;

use super::tables::RESERVATIONS;
use super::{Calendar, ReservationCommand};
use crate::sql::{Scope, row};
use crate::value::{Id, Result};
use crate::workload::Query;

/// Of the names with an invisible character that commands gave, those that are stored, by column.
#[derive(Clone, Default)]
pub(super) struct StoredNames(BTreeSet<(String, Id)>);

impl StoredNames {
    /// Ordinary names need no query.
    pub fn queries(commands: &[&ReservationCommand], scope: Scope) -> Vec<Query<Calendar>> {
        let names = BTreeSet::from_iter(commands.iter().flat_map(|command| doubtful(command)));
        let query = |column: &'static str| {
            let own = names.iter().filter(|(other, _)| *other == column);
            let own = Some(Vec::from_iter(own.map(|(_, name)| row![*name])));
            let select = scope.first_of_each(
                &format!("'{column}' AS field, {column}"),
                RESERVATIONS.name,
                &format!("{column} = ?"),
                ("starts_at", 1),
                own.filter(|own| !own.is_empty())?,
            );
            Some(Query(select, |calendar: &mut Calendar, row| {
                let name = (row.text(0)?.into(), Id::trusted(row.text(1)?));
                calendar.stored_names.0.insert(name);
                Ok(())
            }))
        };
        ["resource", "customer"]
            .into_iter()
            .filter_map(query)
            .collect()
    }
}

impl Calendar {
    pub(super) fn check_names(&self, command: &ReservationCommand) -> Result<()> {
        let is_stored = |column: &str, name: &Id| {
            self.stored_names.0.contains(&(column.into(), name.clone()))
                || (column == "resource" && self.resources.contains_key(name))
        };
        let field = |column| match command {
            ReservationCommand::Declare(..) => "id",
            ReservationCommand::Create(it) if column == "resource" && it.any_of.is_some() => {
                "any_of"
            }
            _ => column,
        };
        let mut new = doubtful(command).filter(|&(column, name)| !is_stored(column, name));
        new.try_for_each(|(column, name)| {
            name.check_new(field(column)).map_err(|mut refusal| {
                // A refusal is stored under its idempotency key, where no erasure would find it.
                if column == "customer" {
                    refusal.detail = refusal.detail.replace(&name.quoted(), "this one");
                }
                refusal
            })
        })
    }
}

fn doubtful(command: &ReservationCommand) -> impl Iterator<Item = (&'static str, &Id)> {
    let customer = match command {
        ReservationCommand::Create(request) => Some(("customer", &request.customer)),
        _ => None,
    };
    let resources = command.named().iter().map(|name| ("resource", name));
    (resources.chain(customer)).filter(|(_, name)| name.has_invisible())
}
