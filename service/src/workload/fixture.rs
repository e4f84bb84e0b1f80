//! Decides commands with no database, for unit tests.

use std::collections::BTreeSet;

use fencepost::platform::BoxFuture;
use fencepost::sql::Dialect;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use super::{Command, Key, Stop, Turn, World};
use crate::observer::{Event, Observer};
use crate::sql::Changes;
use crate::value::{Code, Id, Time};

pub fn id(text: &str) -> Id {
    Id::trusted(text)
}

pub fn parse<T: DeserializeOwned>(json: Json) -> T {
    serde_json::from_str(&json.to_string()).unwrap()
}

/// One batch, on a state that starts empty.
pub struct Fixture {
    pub(super) world: World,
    pub changes: Changes,
    pub now: Time,
    /// The keys that the last command guarded.
    pub guarded: Vec<String>,
    count: usize,
}

impl Fixture {
    pub fn new() -> Self {
        Self {
            world: World::default(),
            changes: Changes::new(Dialect::Postgres),
            now: Time::default(),
            guarded: Vec::new(),
            count: 0,
        }
    }

    pub fn decide(&mut self, command: Command) -> Result<Json, Stop> {
        self.count += 1;
        let mut turn = Turn {
            now: self.now,
            id: &id(&format!("write {}", self.count)),
            changes: &mut self.changes,
            loaded: &self.world.keys(&command),
            guarded: BTreeSet::new(),
            observer: &Unobserved,
        };
        let decision = self.world.decide(&command, &mut turn);
        self.guarded = turn
            .guarded
            .iter()
            .map(Key::as_str)
            .map(Into::into)
            .collect();
        decision.map(|answer| serde_json::from_str(&answer.body).unwrap())
    }

    #[track_caller]
    pub fn ok(&mut self, command: Command) -> Json {
        self.decide(command).unwrap()
    }

    /// The code of a refusal that changes nothing.
    #[track_caller]
    pub fn refused(&mut self, command: Command) -> Code {
        let before = self.changes.count();
        let Err(Stop::Error(refusal)) = self.decide(command) else {
            panic!("it was not refused");
        };
        assert_eq!(self.changes.count(), before);
        refusal.code
    }
}

struct Unobserved;

impl Observer for Unobserved {
    fn note(&self, _: Event) {}

    fn work(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }
}
