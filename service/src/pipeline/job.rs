//! A command on its way, here or in a batcher.

use std::collections::BTreeSet;

use fencepost::Runtime;
use serde::{Deserialize, Serialize};

use crate::workload::Key;
use crate::{Answer, Command, Error, Id, Trace};

/// A command, with all that is needed to run it again without harm.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Job {
    /// Names what the command creates.
    pub id: Id,
    /// Its idempotency key: the caller's, or else `id`.
    pub key: Id,
    /// Tells a repeat from another request under the same key.
    pub fingerprint: String,
    pub command: Command,
    /// The keys that others are kept away from. The commit guards all of them regardless.
    pub claims: BTreeSet<Key>,
    /// What was left of its wait when it was dispatched.
    pub wait_ms: u64,
    /// A commit of it got no answer, and could still be applied.
    pub commit_in_doubt: bool,
    /// A batcher did not answer, and could still run it.
    pub delivery_in_doubt: bool,
}

impl Job {
    pub fn new(command: Command, key: Option<Id>, runtime: &dyn Runtime) -> Self {
        // With the time first, new rows go to the end of each index.
        let id = Id::trusted(&format!("{:012x}{}", runtime.now_ms(), runtime.unique_id()));
        Self {
            key: key.unwrap_or_else(|| id.clone()),
            id,
            fingerprint: fingerprint(&command),
            command,
            claims: BTreeSet::new(),
            wait_ms: 0,
            commit_in_doubt: false,
            delivery_in_doubt: false,
        }
    }

    /// Whether it cannot have taken effect already.
    pub fn is_new(&self) -> bool {
        self.key == self.id && !self.commit_in_doubt && !self.delivery_in_doubt
    }
}

/// Parsing once more takes the spacing and the order of members out of `metadata`.
fn fingerprint(command: &Command) -> String {
    let json = crate::json(command);
    let parsed = serde_json::from_str(&json).map(|mut parsed: serde_json::Value| {
        parsed.sort_all_objects();
        parsed.to_string()
    });
    crate::digest(&parsed.unwrap_or(json))
}

/// How one dispatch of a job ended.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Verdict {
    Answered(Answer),
    Refused(Error),
    /// Its keys are no longer those that the lookup found.
    Moved,
    /// Its commit lost to writes on these keys, which it had not claimed.
    Contested(Vec<Key>),
    /// The batcher did not answer.
    Unanswered(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Report {
    pub verdict: Verdict,
    pub commit_in_doubt: bool,
    pub trace: Trace,
}

impl Report {
    /// The report on a job that was not run here.
    pub fn unrun(job: &Job, verdict: Verdict) -> Self {
        Self {
            verdict,
            commit_in_doubt: job.commit_in_doubt,
            trace: Trace::default(),
        }
    }
}

/// A job that is being run here.
pub(crate) struct Run {
    pub job: Job,
    pub keys: Vec<Key>,
    pub deadline_ms: u64,
    /// The versions of `keys` in its last commit that failed.
    pub failed_on: Vec<i64>,
    /// Its verdict if this attempt's commit succeeds.
    pub proposal: Option<Verdict>,
    pub verdict: Option<Verdict>,
    pub trace: Trace,
}

impl Run {
    pub fn new(job: Job, now_ms: u64) -> Self {
        Self {
            keys: job.command.keys(),
            deadline_ms: now_ms + job.wait_ms,
            job,
            failed_on: Vec::new(),
            proposal: None,
            verdict: None,
            trace: Trace::default(),
        }
    }

    /// A run with no verdict has run out of time.
    pub fn into_report(self) -> Report {
        Report {
            verdict: (self.verdict).unwrap_or_else(|| Verdict::Refused(Error::busy())),
            commit_in_doubt: self.job.commit_in_doubt,
            trace: self.trace,
        }
    }
}
