//! What a workload supplies, and what it is given.

use fencepost::sql::{Row, Statement};
use serde::{Deserialize, Serialize};

use crate::sql::{Scope, Table, Writes};
use crate::{Answer, Error, Id, Observation, Result, Tenant, Time};

/// Enough for any picture, and a bound on the trace of an import.
const MOST_OBSERVATIONS: usize = 32;

/// One kind of data. A value of the type is the part of it that has been loaded.
pub(crate) trait Workload: Default {
    type Command;

    const TABLES: &[&Table];

    /// Refuses what is wrong whatever the data.
    fn check(_command: &Self::Command) -> Result<()> {
        Ok(())
    }

    /// For a command that names a row and not its keys: the query that finds them.
    fn lookup(_command: &Self::Command, _scope: Scope) -> Option<Statement> {
        None
    }

    /// Notes in the command what [`lookup`](Self::lookup) found.
    fn locate(_command: &mut Self::Command, _row: Option<&Row>) -> Result<()> {
        Ok(())
    }

    /// The keys whose data the command may change.
    fn keys(command: &Self::Command) -> Vec<Key>;

    /// Loads enough to decide `commands` one after another. There is at least one.
    fn queries(commands: &[&Self::Command], scope: Scope) -> Vec<Query<Self>>;

    /// A time that the queries took to have passed.
    fn judged_at(&self) -> Time {
        Time::default()
    }

    /// Whether `command` can be decided on this state for a short while yet. That is so only if
    /// every change to what it reads moves the version of one of its keys.
    fn covers(&self, _command: &Self::Command) -> bool {
        false
    }

    /// Decides without I/O, and leaves the state as the next command must find it. Whatever it
    /// writes is committed, even with a refusal.
    fn decide(&mut self, command: &Self::Command, turn: &mut Turn) -> Decision;
}

/// A statement, and what to do with each of its rows.
pub(crate) struct Query<State>(pub Statement, pub fn(&mut State, &Row) -> Result<()>);

/// What is locked and versioned: a SKU, a resource or an account.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Key(String);

impl Key {
    pub fn new(kind: &str, id: &Id) -> Self {
        Self(format!("{kind}:{id}"))
    }

    pub fn stored(name: &str) -> Self {
        Self(name.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Its name among the locks and objects of every tenant.
    pub fn of(&self, tenant: &Tenant) -> String {
        format!("{tenant}:{}", self.0)
    }
}

pub(crate) type Decision = Result<Answer, Stop>;

/// Why a command has no answer.
#[derive(Debug)]
pub(crate) enum Stop {
    Refused(Error),
    /// Its row is no longer where the lookup found it.
    Moved,
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

/// One command's turn to decide.
pub(crate) struct Turn<'a> {
    pub now: Time,
    /// For what the command creates.
    pub id: &'a Id,
    pub writes: &'a mut Writes,
    pub observations: Vec<Observation>,
}

impl Turn<'_> {
    /// Puts in the trace a value that the decision rests on.
    pub fn saw(&mut self, key: &Id, name: &str, value: &dyn ToString) {
        if self.observations.len() < MOST_OBSERVATIONS {
            self.observations.push(Observation {
                key: key.to_string(),
                name: name.into(),
                read: value.to_string(),
                written: None,
            });
        }
    }

    /// Puts in the trace what became of a value that it [`saw`](Self::saw).
    pub fn left(&mut self, key: &Id, name: &str, value: &dyn ToString) {
        let is_it = |seen: &&mut Observation| seen.key == key.as_str() && seen.name == name;
        if let Some(seen) = self.observations.iter_mut().rfind(is_it) {
            seen.written = Some(value.to_string());
        }
    }
}
