//! What a batch of commands rests on, and the decisions that follow from it. No I/O happens here.

use std::collections::BTreeSet;

use fencepost::sql::{Rows, Statement};

use super::records::Records;
use super::versions::Versions;
use super::{Run, Verdict};
use crate::sql::{Scope, Writes};
use crate::workload::{Absorb, Key, Stop, Turn, World};
use crate::{Result, Time};

/// How long after its load a snapshot may serve further batches. It is less than the shortest hold.
pub(crate) const REUSE_MS: u64 = 500;

pub(crate) struct Snapshot {
    world: World,
    records: Records,
    versions: Versions,
    /// When the load was sent and when it was answered, on this process's clock.
    asked_ms: u64,
    answered_ms: u64,
}

/// The statements that load a snapshot.
pub(super) struct Load {
    pub statements: Vec<Statement>,
    absorbers: Vec<Absorb>,
}

/// What a batch decided to commit.
pub(crate) struct Plan {
    pub(super) now: Time,
    /// The keys whose versions it checks and raises.
    pub(super) keys: BTreeSet<Key>,
    pub(super) writes: Writes,
    /// The positions of the runs that were decided, and not replayed or sent elsewhere.
    pub(super) decided: Vec<usize>,
}

impl Load {
    pub fn new(scope: Scope, runs: &[&mut Run]) -> Self {
        let commands = Vec::from_iter(runs.iter().map(|run| &run.job.command));
        let (mut statements, absorbers) = World::queries(&commands, scope);
        let ids = Vec::from_iter(runs.iter().map(|run| &run.job.key));
        statements.push(Records::select(scope, &ids));
        // The clock is read last, so what a query took to have expired has expired by then.
        let keys = Vec::from_iter(runs.iter().flat_map(|run| &run.keys));
        statements.push(Versions::select(scope, &keys));
        Self {
            statements,
            absorbers,
        }
    }

    pub fn read(self, mut results: Vec<Rows>, asked_ms: u64, answered_ms: u64) -> Result<Snapshot> {
        let versions = Versions::read(&results.pop().unwrap_or_default())?;
        let records = Records::read(&results.pop().unwrap_or_default())?;
        let mut world = World::default();
        for (absorb, rows) in self.absorbers.iter().zip(results) {
            rows.iter().try_for_each(|row| absorb(&mut world, row))?;
        }
        Ok(Snapshot {
            world,
            records,
            versions,
            asked_ms,
            answered_ms,
        })
    }
}

impl Snapshot {
    /// Whether `run` can be decided without a load. If the state is stale all the same, or the
    /// run is a repeat, the commit fails.
    pub(super) fn serves(&self, run: &Run, now_ms: u64) -> bool {
        now_ms < self.asked_ms + REUSE_MS && self.world.covers(&run.job.command)
    }

    pub(super) fn versions_of(&self, keys: &[Key]) -> Vec<i64> {
        keys.iter().map(|key| self.versions.of(key)).collect()
    }

    /// Decides `runs` in order, each on what the one before left, and gives each its proposal.
    pub(super) fn decide(&mut self, runs: &mut [&mut Run], now_ms: u64) -> Plan {
        let age_ms = now_ms.saturating_sub(self.answered_ms) as i64;
        let clock = Time::from_ms(self.versions.clock.ms() + age_ms);
        let mut plan = Plan {
            now: (clock.max(self.versions.decided_at)).max(self.world.judged_at()),
            keys: BTreeSet::new(),
            writes: Writes::default(),
            decided: Vec::new(),
        };
        for (position, run) in runs.iter_mut().enumerate() {
            let verdict = self.records.replay(&run.job);
            let verdict = verdict.or_else(|| self.contested(run)).unwrap_or_else(|| {
                plan.decided.push(position);
                self.decide_one(run, &mut plan)
            });
            run.proposal = Some(verdict);
        }
        self.records = Records::default();
        plan
    }

    fn decide_one(&mut self, run: &mut Run, plan: &mut Plan) -> Verdict {
        let writes_before = plan.writes.count();
        let mut turn = Turn {
            now: plan.now,
            id: &run.job.id,
            writes: &mut plan.writes,
            observations: Vec::new(),
        };
        let decision = self.world.decide(&run.job.command, &mut turn);
        run.trace.values = turn.observations;
        if let Ok(answer) = &decision {
            (self.records).add(&run.job, answer, plan.now, &mut plan.writes);
        }
        if plan.writes.count() > writes_before {
            plan.keys.extend(run.keys.iter().cloned());
        } else if self.may_have_commit_astray(run) {
            // A refusal is true only once that commit must fail, and one raised key sees to it.
            plan.keys.extend(run.job.claims.first().cloned());
        }
        match decision {
            Ok(answer) => Verdict::Answered(answer),
            Err(Stop::Refused(error)) => Verdict::Refused(error),
            Err(Stop::Moved) => Verdict::Moved,
        }
    }

    /// Whether an earlier try under the run's idempotency key, in this request or another, could
    /// still be applied. Not if a key has moved since the run was last refused.
    fn may_have_commit_astray(&self, run: &Run) -> bool {
        let was_refused = matches!(run.proposal, Some(Verdict::Refused(_)));
        let is_shut_out = was_refused && self.moved_keys(run).next().is_some();
        !run.job.is_new() && !is_shut_out
    }

    /// Takes a run that lost on keys it has not claimed out of the batch, which it would fail again.
    fn contested(&self, run: &Run) -> Option<Verdict> {
        let is_unclaimed = |key: &&Key| !run.job.claims.contains(key);
        let keys = Vec::from_iter(self.moved_keys(run).filter(is_unclaimed).cloned());
        (!keys.is_empty()).then_some(Verdict::Contested(keys))
    }

    /// The run's keys that have moved since its failed commit.
    fn moved_keys<'a>(&'a self, run: &'a Run) -> impl Iterator<Item = &'a Key> {
        (run.keys.iter().zip(&run.failed_on))
            .filter(|(key, version)| self.versions.of(key) != **version)
            .map(|(key, _)| key)
    }

    /// The commit of `plan`. The versions come first, so a stale commit fails before it does work.
    pub(super) fn commit(&self, plan: &mut Plan, scope: Scope, guarded: bool) -> Vec<Statement> {
        let mut statements = self.versions.raise(scope, &plan.keys, plan.now, guarded);
        statements.extend(std::mem::take(&mut plan.writes).into_statements(scope));
        statements
    }

    pub(super) fn committed(&mut self, plan: Plan) {
        self.versions.raised(plan.keys, plan.now);
    }
}
