//! The one way through for every write.

mod claims;
mod job;
mod records;
mod retry;
mod round;
mod snapshot;
mod versions;

use serde::{Deserialize, Serialize};

pub use self::claims::HotKeys;
pub(crate) use self::job::{Job, Report, Run, Verdict};
pub(crate) use self::records::RECORDS;
pub(crate) use self::retry::{Fault, settle};
pub(crate) use self::round::Round;
pub(crate) use self::snapshot::{REUSE_MS, Snapshot};
pub(crate) use self::versions::{VERSIONS, create_versions, lock_versions};
use crate::{Code, Command, Error, Id, Result, Service, Trace, strategy};

/// How often a write is sent to a batcher that does not answer.
const MOST_SENDS: u32 = 4;
const RESEND_PAUSE_MS: u64 = 25;

/// What came of a write.
#[derive(Clone, Debug)]
pub struct Written {
    pub result: Result<Answer>,
    pub trace: Trace,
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
}

impl Answer {
    pub(crate) fn ok(body: &impl Serialize) -> Self {
        Self {
            status: 200,
            body: crate::json(body),
            replayed: false,
        }
    }

    pub(crate) fn created(body: &impl Serialize) -> Self {
        Self {
            status: 201,
            ..Self::ok(body)
        }
    }
}

impl Service {
    /// Runs `command` under the tenant's strategy. Commands with the same `idempotency_key` have
    /// one effect and one answer.
    pub async fn write(&self, command: Command, idempotency_key: Option<Id>) -> Written {
        let mut job = Job::new(command, idempotency_key, &*self.runtime);
        let mut trace = Trace::default();
        let result = match self.pursue(&mut job, &mut trace).await {
            Err(cause) if job.commit_in_doubt || job.delivery_in_doubt => Err(Error {
                idempotency_key: Some(job.key),
                ..Error::new(
                    Code::OutcomeUnknown,
                    format!(
                        "the write may have taken effect; send it again with this \
                         Idempotency-Key to find out ({cause})"
                    ),
                )
            }),
            result => result,
        };
        Written { result, trace }
    }

    async fn pursue(&self, job: &mut Job, trace: &mut Trace) -> Result<Answer> {
        job.command.check()?;
        let deadline_ms = self.now_ms() + self.settings.wait_ms;
        self.database.set_deadline(deadline_ms);
        self.locate(job, trace).await?;
        let mut sends = 0;
        loop {
            job.wait_ms = deadline_ms.saturating_sub(self.now_ms());
            let report = strategy::dispatch(self, job.clone()).await;
            trace.continue_with(report.trace);
            job.commit_in_doubt = report.commit_in_doubt;
            match report.verdict {
                Verdict::Answered(answer) => return Ok(answer),
                Verdict::Refused(error) => return Err(error),
                Verdict::Moved => self.locate(job, trace).await?,
                Verdict::Contested(keys) => self.claim_more(job, keys),
                Verdict::Unanswered(cause) => {
                    job.delivery_in_doubt = true;
                    sends += 1;
                    if sends == MOST_SENDS || self.now_ms() > deadline_ms {
                        return Err(Error::unavailable(cause));
                    }
                    self.runtime.sleep(RESEND_PAUSE_MS << sends).await;
                }
            }
            if self.now_ms() > deadline_ms {
                return Err(Error::busy());
            }
        }
    }

    /// Finds the job's keys, and chooses those to claim.
    async fn locate(&self, job: &mut Job, trace: &mut Trace) -> Result<()> {
        if let Some(lookup) = job.command.lookup(self.scope()) {
            trace.database_calls += 1;
            job.command.locate(self.rows(lookup).await?.first())?;
        }
        job.claims = self.first_claims(job.command.keys());
        Ok(())
    }
}
