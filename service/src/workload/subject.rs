//! What the log may say of a command.

use super::orders::OrderCommand::{Deposit, Withdraw};
use super::{Command, Operation, World};
use crate::limits::LOGGED_NAMES;
use crate::observer::Subject;
use crate::value::Id;

/// A key of any other kind stays out of the log, since it might name a person.
const LOGGED_KINDS: [&str; 4] = ["stock:", "resource:", "account:", "price:"];

impl World {
    /// As far as the look-up has told.
    pub fn subject(&self, command: &Command) -> Subject {
        let mut references = Vec::new();
        for reference in (command.operations().iter()).flat_map(|it| self.references(it)) {
            if references.len() < LOGGED_NAMES && !references.contains(&reference) {
                references.push(reference);
            }
        }
        let mut keys = self.keys(command);
        keys.retain(|key| (LOGGED_KINDS.iter()).any(|kind| key.as_str().starts_with(kind)));
        let (logged, left_out) = keys.split_at(keys.len().min(LOGGED_NAMES));
        Subject {
            reference: references.first().copied().cloned(),
            other_references: references.iter().skip(1).map(|it| it.to_string()).collect(),
            keys: logged.iter().map(|key| key.as_str().into()).collect(),
            more_keys: (!left_out.is_empty()).then_some(left_out.len()),
        }
    }

    fn references<'a>(&'a self, operation: &'a Operation) -> Vec<&'a Id> {
        match operation {
            Operation::Inventory(command) => self.stock.references(command),
            Operation::Brokerage(Deposit(_, request) | Withdraw(_, request)) => {
                Vec::from_iter(&request.reference)
            }
            _ => Vec::new(),
        }
    }
}
