//! What a workload supplies, and what it is given.

use std::collections::{BTreeMap, BTreeSet};

use fencepost::sql::{Row, Statement};
use serde::{Deserialize, Serialize};

use super::Undo;
use crate::observer::{Event, Observer};
use crate::settings::Tenant;
use crate::sql::{Changes, Scope, Table};
use crate::value::{Error, Id, Result, Time, json};

/// One kind of data. A value of the type is the part of it that has been loaded.
///
/// Each function that gives queries is for a whole batch of commands, of which there is at least one.
pub(crate) trait Workload: Clone + Default {
    type Command;

    const TABLES: &[&Table];

    /// Refuses what is wrong whatever the data.
    fn check(_command: &Self::Command) -> Result<()> {
        Ok(())
    }

    /// Whether the command writes nothing but expiries, and so needs no idempotency record.
    fn is_expiry(_command: &Self::Command) -> bool {
        false
    }

    /// Finds the keys of the commands that name only a row, such as a hold. Of a row that has over
    /// `most_bytes`, it reads only the size. What it finds may be stale by the time of the load.
    fn look_up(_commands: &[&Self::Command], _: Scope, _most_bytes: usize) -> Vec<Query<Self>> {
        Vec::new()
    }

    /// The size of the row that the command names.
    fn stored_bytes(&self, _command: &Self::Command) -> usize {
        0
    }

    /// The keys that the command is expected to need.
    fn keys(&self, command: &Self::Command) -> Vec<Key>;

    /// Loads enough, from one snapshot, to decide `commands` one after another.
    fn load(&self, commands: &[&Self::Command], scope: Scope) -> Vec<Query<Self>>;

    /// Says whether the load at `now` was the right size. If it was too little, it tells `next`, the
    /// state that the next load starts from, what it has learned.
    fn review(&mut self, _commands: &[&Self::Command], _now: Time, _next: &mut Self) -> Loaded {
        Loaded::Enough
    }

    /// Asked after the load, and again until it gives nothing. These queries see later snapshots,
    /// so a decision that uses their rows must guard their keys and change something.
    fn follow_up(&mut self, _commands: &[&Self::Command], _: &Clock, _: Scope) -> Vec<Query<Self>> {
        Vec::new()
    }

    /// Records the expiry of what the command is about to meet. That is committed whatever is decided,
    /// since a refusal can show it too.
    fn expire(&mut self, _command: &Self::Command, _: &mut Turn) -> Result<(), Stop> {
        Ok(())
    }

    /// Decides without I/O, and leaves the state as the next command must find it. A refusal
    /// changes nothing.
    fn decide(&mut self, command: &Self::Command, turn: &mut Turn) -> Decision;

    /// All that `decide` changes, so that a transaction can be undone.
    fn state(&mut self) -> Vec<&mut dyn Undo>;
}

/// How a load compares with what its commands need.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Loaded {
    Enough,
    /// It stopped at a limit, which the writes of a batch must not meet for each other.
    TooMuch,
    TooLittle,
}

/// The time of each key in a batch. It is the database's, unless that has gone back.
#[derive(Clone, Default)]
pub(crate) struct Clock {
    pub now: Time,
    /// The keys whose last decision was later.
    pub ahead: BTreeMap<Key, Time>,
}

impl Clock {
    pub fn of(&self, key: &Key) -> Time {
        self.ahead.get(key).copied().unwrap_or(self.now)
    }
}

/// A statement, and what to do with each of its rows.
pub(crate) struct Query<State>(pub Statement, pub fn(&mut State, &Row) -> Result<()>);

/// What is locked and versioned: a SKU, a resource, an account or a price.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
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

    /// Its name among the locks of every tenant.
    pub fn of(&self, tenant: &Tenant) -> String {
        format!("{tenant}:{}", self.0)
    }
}

/// The reply to a write that took effect.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    /// The HTTP status.
    pub status: u16,
    /// A JSON object.
    pub body: String,
    /// Whether it was found under the idempotency key, and not decided now.
    pub replayed: bool,
    /// The SKUs of which a hold gave units back, unless it is replayed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) freed: Vec<Id>,
}

impl Answer {
    pub(crate) fn ok(body: &impl Serialize) -> Self {
        Self {
            status: 200,
            body: json(body),
            replayed: false,
            freed: Vec::new(),
        }
    }

    pub(crate) fn created(body: &impl Serialize) -> Self {
        Self {
            status: 201,
            ..Self::ok(body)
        }
    }
}

pub(crate) type Decision = Result<Answer, Stop>;

/// Why a command has no answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Stop {
    Error(Error),
    /// It did nothing, and should be sent again.
    Again,
    /// The same, once its sender has room for the stored row of this size that it names.
    NeedsRoom(usize),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

/// One command's turn to decide.
pub(crate) struct Turn<'a> {
    pub now: Time,
    /// For what the command creates.
    pub id: &'a Id,
    pub changes: &'a mut Changes,
    /// The keys that were loaded for it, in order.
    pub loaded: &'a [Key],
    /// The keys that it read or wrote. If it changes anything, the commit checks their versions.
    pub guarded: BTreeSet<Key>,
    /// For [`Answer::freed`].
    pub freed: Vec<Id>,
    /// The reservations whose customers are in its reply.
    pub shown: Vec<Id>,
    pub observer: &'a dyn Observer,
}

impl<'a> Turn<'a> {
    pub fn new(
        now: Time,
        id: &'a Id,
        changes: &'a mut Changes,
        loaded: &'a [Key],
        observer: &'a dyn Observer,
    ) -> Self {
        Self {
            now,
            id,
            changes,
            loaded,
            guarded: BTreeSet::new(),
            freed: Vec::new(),
            shown: Vec::new(),
            observer,
        }
    }

    /// Adds an event to the feed. `data` is the object as the command has left it.
    pub fn announce(&mut self, kind: &str, data: &impl Serialize) {
        self.changes.announce(json(&(kind, self.now.ms(), data)));
    }

    pub fn guard(&mut self, key: Key) {
        self.guarded.insert(key);
    }

    /// Guards a key that the command found in a row. It must come before any change, since a command
    /// that meets a key which was not loaded goes round again.
    pub fn guard_found(&mut self, key: Key) -> Result<(), Stop> {
        self.loaded.binary_search(&key).or(Err(Stop::Again))?;
        self.guard(key);
        Ok(())
    }

    pub fn note(&self, event: Event) {
        self.observer.note(event);
    }
}
