//! Sends a write to where its strategy runs it, until it has an answer or its wait is over.

use std::sync::Arc;

use super::{SendError, Service};
use crate::lab::{Recorder, Teaching, Traced};
use crate::pipeline::{Exclusion, Outcome, Pending, Pipeline, Write};
use crate::settings::{Settings, Strategy};
use crate::strategy::Locking;
use crate::strategy::countdown::Countdown;
use crate::value::{Code, Error, Id, Result};
use crate::workload::{Answer, Command, Decision, Stop};

/// How often a write is sent to a lane that does not answer.
const MOST_UNANSWERED_SENDS: u32 = 4;
const RESEND_PAUSE_MS: u64 = 25;

impl Service {
    /// Runs `command` under the tenant's strategy. Commands with the same `idempotency_key` have
    /// one effect and one answer.
    pub async fn write(&self, command: Command, idempotency_key: Option<Id>) -> Traced {
        let arrived_ms = self.runtime.now_ms();
        self.write_since(arrived_ms, command, idempotency_key).await
    }

    /// [`write`](Self::write) for a request that began to arrive at `arrived_ms`. A refusal of its
    /// key since then binds it, however long its body took.
    pub async fn write_since(&self, arrived_ms: u64, command: Command, key: Option<Id>) -> Traced {
        match command.erases().cloned() {
            Some(customer) => Box::pin(self.erase(arrived_ms, customer, key)).await,
            None => self.write_one(arrived_ms, command, key).await,
        }
    }

    /// Runs a command that takes one commit.
    pub(super) async fn write_one(
        &self,
        arrived_ms: u64,
        command: Command,
        key: Option<Id>,
    ) -> Traced {
        let recorder = Recorder::new(&self.tenant, &self.settings, self.runtime.clone());
        let mut write = Write::new(command, key, arrived_ms, &*self.runtime);
        let result = match write.command.check() {
            Err(error) => Err(error),
            Ok(()) if self.settings.strategy == Strategy::RedisLua => {
                self.count_down(&mut write, &recorder).await
            }
            Ok(()) => self.pursue(&mut write, &recorder).await,
        };
        let result = write.idempotency.conclude(result, &*self.runtime).await;
        recorder.finish_write(&write.command, result)
    }

    async fn count_down(&self, write: &mut Write, recorder: &Arc<Recorder>) -> Result<Answer> {
        let countdown = Countdown {
            redis: self.backends.redis()?,
            tenant: &self.tenant,
            deployment: self.backends.deployment(),
            observer: &**recorder,
            runtime: &*self.runtime,
        };
        let admission = countdown.admit(write).await?;
        let result = Box::pin(self.pursue(write, recorder)).await;
        countdown.settle(admission, &write.command, &result).await;
        result
    }

    async fn pursue(&self, write: &mut Write, recorder: &Arc<Recorder>) -> Result<Answer> {
        let (runtime, strategy) = (&self.runtime, self.settings.strategy);
        let deadline_ms = runtime.now_ms() + self.settings.wait_ms;
        let mut here = (!strategy.has_lanes()).then(|| self.exclusion(strategy));
        let (mut rounds, mut unanswered) = (0, 0);
        loop {
            write.wait_ms = deadline_ms.saturating_sub(runtime.now_ms());
            let is_late = || runtime.now_ms() > deadline_ms;
            let sent = match &here {
                Some(exclusion) => Ok(Box::pin(self.run_here(write, recorder, &**exclusion)).await),
                None => recorder.include(self.send_write(write)).await,
            };
            match sent.map(|outcome| write.take(outcome)) {
                Ok(Ok(answer)) => return Ok(answer),
                Ok(Err(Stop::Error(error))) => return Err(error),
                Ok(Err(Stop::NeedsRoom(bytes))) => {
                    self.backends.admit(bytes - write.stored_bytes)?;
                    write.stored_bytes = bytes;
                }
                Ok(Err(Stop::Again)) if is_late() => return Err(Error::busy()),
                Ok(Err(Stop::Again)) => {
                    rounds += 1;
                    let longest_ms = write.wait_ms.min(1 << rounds.min(8));
                    runtime.sleep(runtime.between(0, longest_ms)).await;
                }
                // That lane may write to another database. Here, the versions guard alone.
                Err(SendError::OtherDeployment) => {
                    here = Some(self.exclusion(Strategy::Optimistic))
                }
                Err(SendError::TurnedAway(cause)) => {
                    return Err(Error::new(
                        Code::Busy,
                        format!("{cause}; nothing was written"),
                    ));
                }
                Err(SendError::Overloaded(cause)) => {
                    write.idempotency.send_went_unanswered();
                    return Err(Error::unavailable(cause));
                }
                Err(SendError::Unanswered(cause)) => {
                    write.idempotency.send_went_unanswered();
                    unanswered += 1;
                    if unanswered == MOST_UNANSWERED_SENDS || is_late() {
                        return Err(Error::unavailable(cause));
                    }
                    runtime.sleep(RESEND_PAUSE_MS << unanswered).await;
                }
            }
        }
    }

    fn exclusion(&self, strategy: Strategy) -> Box<dyn Exclusion> {
        let settings = Settings {
            strategy,
            ..self.settings
        };
        let locking = Locking::new(settings, self.backends.clone());
        match strategy.is_safe() {
            true => Box::new(locking),
            false => Box::new(Teaching(locking)),
        }
    }

    async fn run_here(
        &self,
        write: &Write,
        recorder: &Arc<Recorder>,
        exclusion: &dyn Exclusion,
    ) -> Outcome {
        let pipeline = Pipeline {
            tenant: self.tenant.clone(),
            database: self.database.clone(),
            runtime: self.runtime.clone(),
        };
        let now_ms = self.runtime.now_ms();
        let (pending, outcome) = Pending::new(write.clone(), recorder.clone(), now_ms);
        pipeline.run(vec![pending], exclusion).await;
        outcome.await.expect("a run finishes all of its writes")
    }
}

impl Write {
    fn take(&mut self, outcome: Outcome) -> Decision {
        self.idempotency.in_doubt = outcome.in_doubt;
        outcome.decision
    }
}
