//! The steps of one attempt at a batch: look up, load, decide, commit.

use std::collections::{BTreeMap, BTreeSet};

use fencepost::sql::{Rows, Sql, SqlError, Statement};

use super::snapshot::{Load, Snapshot};
use super::write::commands;
use super::{Attempt, Fault, Pending, Pipeline};
use crate::observer::{Event, Step};
use crate::workload::{Decision, Key, Loaded, Queries, Stop, World};

/// Bounds the memory of a batch. One write may have more.
const MOST_KEYS: usize = 2000;

/// Writes that are decided in order and committed together. Only a lane's has more than one.
pub(crate) struct Batch {
    pub pipeline: Pipeline,
    pub(super) writes: Vec<Pending>,
    /// The keys of all its writes, once they are looked up.
    pub keys: BTreeSet<Key>,
    /// Those of them that others have written to between its loads.
    pub contested: BTreeSet<Key>,
    last_versions: BTreeMap<Key, i64>,
    found: Option<World>,
}

/// Decisions that are not committed yet, and the statements that would commit them.
pub(crate) struct Commit {
    decisions: Vec<Decision>,
    statements: Vec<Statement>,
}

impl Batch {
    pub(super) fn new(pipeline: Pipeline, writes: Vec<Pending>) -> Self {
        Self {
            pipeline,
            writes,
            keys: BTreeSet::new(),
            contested: BTreeSet::new(),
            last_versions: BTreeMap::new(),
            found: None,
        }
    }

    /// Finds the keys, unless that is done. A write that turns out to be large leaves the batch.
    pub(super) async fn look_up(&mut self) -> Result<(), Fault> {
        if self.found.is_some() {
            return Ok(());
        }
        let most_bytes = self.writes.iter().map(|it| it.write.room()).max();
        let most_bytes = most_bytes.unwrap_or_default();
        let queries = World::look_up(&commands(&self.writes), self.pipeline.scope(), most_bytes);
        let (mut found, names_rows) = (World::default(), !queries.statements.is_empty());
        (self.query(&*self.pipeline.database.sql, queries, &mut found)).await?;

        for mut pending in std::mem::take(&mut self.writes) {
            let command = &pending.write.command;
            if names_rows {
                pending.observer.note(Event::Found(&found.subject(command)));
            }
            match (found.check_size(command), found.stored_bytes(command)) {
                (Err(error), _) => pending.finish(Err(error.into())),
                (_, bytes) if bytes > pending.write.room() => {
                    pending.finish(Err(Stop::NeedsRoom(bytes)));
                }
                _ => {
                    pending.keys = found.keys(command);
                    self.keys.extend(pending.keys.iter().cloned());
                    self.writes.push(pending);
                }
            }
        }
        self.found = Some(found);
        let keys: usize = self.writes.iter().map(|pending| pending.keys.len()).sum();
        match keys > MOST_KEYS && self.writes.len() > 1 {
            true => Err(Fault::TooWide),
            false => Ok(()),
        }
    }

    /// Loads, decides and commits, on `sql`.
    pub async fn attempt(&mut self, sql: &dyn Sql) -> Attempt {
        let commit = self.decide(sql).await?;
        self.commit(sql, commit).await
    }

    pub async fn decide(&mut self, sql: &dyn Sql) -> Result<Commit, Fault> {
        let start_ms = self.now_ms();
        let snapshot = self.load(sql).await;
        self.note(Event::Ended(Step::Load, start_ms));
        let (mut snapshot, mut decisions) = (snapshot?, Vec::new());
        for key in &self.keys {
            let version = snapshot.versions.of(key);
            let last = self.last_versions.insert(key.clone(), version);
            if last.is_some_and(|last| last != version) {
                self.contested.insert(key.clone());
            }
        }
        for pending in &self.writes {
            let decision = snapshot.decide(pending);
            if !matches!(decision, Err(Stop::Again)) {
                pending.observer.note(Event::Decided(self.writes.len()));
            }
            decisions.push(decision);
        }
        for pending in &self.writes {
            pending.observer.work().await;
        }
        Ok(Commit {
            decisions,
            statements: snapshot.into_commit(self.pipeline.scope()),
        })
    }

    async fn load(&mut self, sql: &dyn Sql) -> Result<Snapshot, Fault> {
        let mut snapshot = self.load_once(sql).await?;
        let mut loaded = snapshot.review(&self.writes, self.found.get_or_insert_default());
        if loaded == Loaded::TooLittle {
            snapshot = self.load_once(sql).await?;
            loaded = snapshot.review(&self.writes, self.found.get_or_insert_default());
        }
        match loaded {
            // Another write has changed what is needed.
            Loaded::TooLittle => return Err(Fault::Conflict),
            Loaded::TooMuch if self.writes.len() > 1 => return Err(Fault::TooWide),
            _ => {}
        }
        loop {
            let queries = snapshot.follow_up(&self.writes, self.pipeline.scope());
            if queries.statements.is_empty() {
                return Ok(snapshot);
            }
            self.query(sql, queries, &mut snapshot.world).await?;
        }
    }

    async fn load_once(&self, sql: &dyn Sql) -> Result<Snapshot, Fault> {
        let (scope, found) = (
            self.pipeline.scope(),
            self.found.clone().unwrap_or_default(),
        );
        let (load, asked_ms) = (
            Load::new(scope, found, &self.writes, &self.keys),
            (self.now_ms()).saturating_sub(self.pipeline.runtime.ahead_ms()),
        );
        let results = self.call(sql, &load.statements).await?;
        let snapshot = load.read(results, asked_ms).map_err(Fault::Broken)?;
        snapshot.ok_or(Fault::Conflict)
    }

    pub async fn commit(&mut self, sql: &dyn Sql, commit: Commit) -> Attempt {
        let start_ms = self.now_ms();
        let error = self.call(sql, &commit.statements).await.err();
        if !commit.statements.is_empty() {
            self.note(Event::Ended(Step::Commit, start_ms));
        }
        for (pending, decision) in self.writes.iter_mut().zip(&commit.decisions) {
            (pending.write.idempotency).commit_ended(decision, error.as_ref());
        }
        error.map_or(Ok(commit.decisions), |error| Err(error.into()))
    }

    async fn query(&self, sql: &dyn Sql, queries: Queries, world: &mut World) -> Result<(), Fault> {
        let results = self.call(sql, &queries.statements).await?;
        queries.absorb(results, world).map_err(Fault::Broken)
    }

    async fn call(&self, sql: &dyn Sql, statements: &[Statement]) -> Result<Vec<Rows>, SqlError> {
        if statements.is_empty() {
            return Ok(Vec::new());
        }
        self.note(Event::DatabaseCalls(1));
        sql.batch(statements).await
    }

    /// Tells the observer of each write.
    pub fn note(&self, event: Event) {
        (self.writes.iter()).for_each(|pending| pending.observer.note(event));
    }

    pub fn is_empty(&self) -> bool {
        self.writes.is_empty()
    }

    pub fn now_ms(&self) -> u64 {
        self.pipeline.runtime.now_ms()
    }

    /// The latest of its writes' deadlines.
    pub fn deadline_ms(&self) -> u64 {
        let deadlines = self.writes.iter().map(|pending| pending.deadline_ms);
        deadlines.max().unwrap_or(0)
    }
}
