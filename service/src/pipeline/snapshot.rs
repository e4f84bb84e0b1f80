//! What a batch rests on, and the decisions that follow from it. No I/O happens here.

use std::collections::BTreeSet;

use fencepost::sql::{Dialect, Rows, Statement};

use super::Pending;
use super::idempotency::Records;
use super::versions::Versions;
use super::write::commands;
use crate::sql::{Changes, Scope};
use crate::value::{Result, Time};
use crate::workload::{Decision, Key, Loaded, Queries, Stop, Turn, World};

/// A short request can have a long reply. Past this, the rest of a batch waits for the next.
const FULL_COMMIT_BYTES: usize = 4 * 1024 * 1024;

pub(super) struct Snapshot {
    pub world: World,
    pub versions: Versions,
    records: Records,
    /// The database's clock, when all had been read.
    clock: Time,
    changes: Changes,
}

/// The statements that load a snapshot. They are safe in this order even where each has a snapshot
/// of its own: the state is then no older than its versions, and whatever a query took to have
/// expired has expired by the clock.
pub(super) struct Load {
    pub statements: Vec<Statement>,
    world: World,
    queries: Queries,
    dialect: Dialect,
    has_keys: bool,
}

impl Load {
    /// `world` is what the look-up found.
    pub fn new(scope: Scope, world: World, writes: &[Pending], keys: &BTreeSet<Key>) -> Self {
        let mut queries = world.load(&commands(writes), scope);
        let versions = (!keys.is_empty()).then(|| Versions::select(scope, keys));
        let mut statements = Vec::from_iter(versions.clone());
        statements.append(&mut queries.statements);
        statements.push(Records::select(
            scope,
            writes.iter().map(|it| &it.write.idempotency),
        ));
        // Behind a pool, MySQL may give each statement its own snapshot, and a refusal checks no
        // version. If none has moved between the two reads, all that was read belongs together.
        statements.extend(versions.filter(|_| scope.dialect == Dialect::Mysql));
        statements.push(Statement::read(format!(
            "SELECT {} AS clock",
            scope.clock()
        )));
        Self {
            statements,
            world,
            queries,
            dialect: scope.dialect,
            has_keys: !keys.is_empty(),
        }
    }

    /// `None` if a commit came between its statements.
    pub fn read(mut self, mut results: Vec<Rows>, asked_ms: u64) -> Result<Option<Snapshot>> {
        let versions = self.has_keys.then(|| results.remove(0));
        let mut last = || results.pop().unwrap_or_default();
        let clock = last().first().map(|row| row.int(0)).transpose()?;
        if self.dialect == Dialect::Mysql && self.has_keys && Some(last()) != versions {
            return Ok(None);
        }
        let records = Records::read(&last(), asked_ms)?;
        self.queries.absorb(results, &mut self.world)?;
        Ok(Some(Snapshot {
            world: self.world,
            versions: Versions::read(&versions.unwrap_or_default())?,
            records,
            clock: Time::from_ms(clock.unwrap_or_default()),
            changes: Changes::new(self.dialect),
        }))
    }
}

impl Snapshot {
    pub fn review(&mut self, writes: &[Pending], next: &mut World) -> Loaded {
        self.world.review(&commands(writes), self.clock, next)
    }

    pub fn follow_up(&mut self, writes: &[Pending], scope: Scope) -> Queries {
        let clock = self.versions.clock(self.clock);
        self.world.follow_up(&commands(writes), &clock, scope)
    }

    /// Decides a write on what those before it left.
    pub fn decide(&mut self, pending: &Pending) -> Decision {
        let write = &pending.write;
        if let Some(decision) = self.records.replay(&write.idempotency) {
            return decision;
        }
        if self.changes.bytes() > FULL_COMMIT_BYTES {
            return Err(Stop::Again);
        }
        // A key's time never goes back, so what was seen expired is never seen live.
        let decided_at = pending.keys.iter().map(|key| self.versions.decided_at(key));
        let (now, changes_before) = (decided_at.fold(self.clock, Time::max), self.changes.bytes());
        let (keys, observer) = (&pending.keys, &*pending.observer);
        let mut turn = Turn::new(now, &write.id, &mut self.changes, keys, observer);
        let decision = self.world.decide(&write.command, &mut turn);
        if decision.is_ok() && !write.command.is_expiry() {
            // As a change, so that even a reply that only repeats a customer is guarded.
            for id in &turn.shown {
                (turn.changes).reply_copies(id, write.idempotency.key(), now);
            }
        }
        if turn.changes.bytes() > changes_before {
            (turn.guarded.into_iter()).for_each(|key| self.versions.raise(key, now));
        }
        if !write.command.is_expiry() {
            (self.records).add(&write.idempotency, &decision, &mut self.changes);
        }
        decision
    }

    /// The commit. The versions come first, so a stale one fails before it does any work.
    pub fn into_commit(self, scope: Scope) -> Vec<Statement> {
        let mut statements = self.versions.statements(scope);
        statements.extend(self.changes.into_statements(scope));
        statements
    }
}
