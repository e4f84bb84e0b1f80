//! One attempt at a batch of commands: load, decide, work, commit. Strategies wrap these steps.

use fencepost::sql::{Sql, SqlErrorKind};

use super::snapshot::{Load, Plan};
use super::{Fault, Run, Snapshot, Verdict};
use crate::{Service, Step};

pub(crate) struct Round<'a> {
    pub service: &'a Service,
    /// Those that have no verdict yet. Only a batcher has more than one.
    pub runs: Vec<&'a mut Run>,
    /// The state that the last commit left, if it may serve the next batch.
    pub(super) reusable: Option<Snapshot>,
}

/// Decisions that are not committed yet.
pub(crate) struct Draft {
    snapshot: Snapshot,
    plan: Plan,
}

impl Round<'_> {
    /// All of the steps, on `sql`.
    pub async fn run(&mut self, sql: &dyn Sql) -> Result<(), Fault> {
        let draft = self.decide(sql).await?;
        self.work(&draft, self.service.settings.work_ms).await;
        self.commit(sql, draft).await
    }

    pub async fn decide(&mut self, sql: &dyn Sql) -> Result<Draft, Fault> {
        let draft = match self.reuse() {
            Some(draft) => draft,
            None => {
                let mut snapshot = self.load(sql).await?;
                let plan = snapshot.decide(&mut self.runs, self.service.now_ms());
                Draft { snapshot, plan }
            }
        };
        let batch_size = self.runs.len() as u32;
        for run in &mut self.runs {
            let is_rerouted = matches!(run.proposal, Some(Verdict::Moved | Verdict::Contested(_)));
            run.trace.attempts += u32::from(!is_rerouted);
            run.trace.batch_size = batch_size;
        }
        Ok(draft)
    }

    /// Decides on what the last commit left, which saves the load. A refusal has no commit to
    /// prove that state current, so it is never given from it.
    fn reuse(&mut self) -> Option<Draft> {
        let (mut snapshot, now_ms) = (self.reusable.take()?, self.service.now_ms());
        if !self.runs.iter().all(|run| snapshot.serves(run, now_ms)) {
            return None;
        }
        let plan = snapshot.decide(&mut self.runs, now_ms);
        let is_answered = |run: &&mut Run| matches!(run.proposal, Some(Verdict::Answered(_)));
        (self.runs.iter().all(is_answered)).then_some(Draft { snapshot, plan })
    }

    async fn load(&mut self, sql: &dyn Sql) -> Result<Snapshot, Fault> {
        let load = Load::new(self.service.scope(), &self.runs);
        let asked_ms = self.service.now_ms();
        let results = sql.batch(&load.statements).await;
        self.mark(Step::Load, asked_ms);
        self.count_database_calls(1);
        let snapshot = load.read(results?, asked_ms, self.service.now_ms());
        snapshot.map_err(Fault::Broken)
    }

    /// Pauses for `work_ms` on behalf of each command that was decided.
    pub async fn work(&mut self, draft: &Draft, work_ms: u64) {
        if work_ms == 0 {
            return;
        }
        for &position in &draft.plan.decided {
            let start_ms = self.service.now_ms();
            self.service.runtime.sleep(work_ms).await;
            let trace = &mut self.runs[position].trace;
            trace.span(Step::Work, start_ms, self.service.now_ms());
        }
    }

    pub async fn commit(&mut self, sql: &dyn Sql, draft: Draft) -> Result<(), Fault> {
        let Draft {
            mut snapshot,
            mut plan,
        } = draft;
        let guarded = self.service.settings.strategy.is_safe();
        let statements = snapshot.commit(&mut plan, self.service.scope(), guarded);
        if statements.is_empty() {
            return Ok(());
        }
        let start_ms = self.service.now_ms();
        let outcome = sql.batch(&statements).await;
        self.mark(Step::Commit, start_ms);
        self.count_database_calls(1);
        if let Err(error) = outcome {
            for &position in &plan.decided {
                let run = &mut self.runs[position];
                run.failed_on = snapshot.versions_of(&run.keys);
            }
            for run in &mut self.runs {
                run.job.commit_in_doubt |= error.kind == SqlErrorKind::OutcomeUnknown
                    && matches!(run.proposal, Some(Verdict::Answered(_)));
            }
            return Err(error.into());
        }
        snapshot.committed(plan);
        self.reusable = Some(snapshot);
        Ok(())
    }

    /// The latest of its runs' deadlines.
    pub fn deadline_ms(&self) -> u64 {
        let deadlines = self.runs.iter().map(|run| run.deadline_ms);
        deadlines.max().unwrap_or(0)
    }

    /// Adds to every trace a span that ends now.
    pub fn mark(&mut self, step: Step, start_ms: u64) {
        let end_ms = self.service.now_ms();
        for run in &mut self.runs {
            run.trace.span(step, start_ms, end_ms);
        }
    }

    pub fn count_database_calls(&mut self, calls: u32) {
        for run in &mut self.runs {
            run.trace.database_calls += calls;
        }
    }

    pub fn count_store_calls(&mut self, calls: u32) {
        for run in &mut self.runs {
            run.trace.store_calls += calls;
        }
    }
}
