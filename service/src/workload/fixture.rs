//! Decides commands with no database, for unit tests.

use fencepost::platform::BoxFuture;
use fencepost::sql::Dialect;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use super::{Clock, Command, Key, Loaded, Stop, Turn, World};
use crate::observer::{Event, Observer};
use crate::settings::Tenant;
use crate::sql::{Changes, Scope};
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
        // There is nothing more to load, which the workloads learn by asking.
        let scope = Scope {
            tenant: &Tenant::main(),
            dialect: Dialect::Postgres,
        };
        let clock = Clock {
            now: self.now,
            ..Clock::default()
        };
        for _ in 0..2 {
            let mut next = self.world.clone();
            if self.world.review(&[&command], self.now, &mut next) == Loaded::TooLittle {
                self.world = next;
            }
        }
        self.world.reservations.start_load(self.now);
        while !(self.world.follow_up(&[&command], &clock, scope).statements).is_empty() {}
        let (id, keys) = (
            id(&format!("write {}", self.count)),
            self.world.keys(&command),
        );
        let mut turn = Turn::new(self.now, &id, &mut self.changes, &keys, &Unobserved);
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

    /// The types of the events so far.
    pub fn events(&self) -> Vec<String> {
        let kind = |event: &String| {
            serde_json::from_str::<(String, i64, Json)>(event)
                .unwrap()
                .0
        };
        self.changes.events().iter().map(kind).collect()
    }

    /// The code of a refusal that changes nothing.
    #[track_caller]
    pub fn refused(&mut self, command: Command) -> Code {
        let before = self.changes.bytes();
        let Err(Stop::Error(refusal)) = self.decide(command) else {
            panic!("it was not refused");
        };
        assert_eq!(self.changes.bytes(), before);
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
