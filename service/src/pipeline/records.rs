//! Idempotency records: the answer of each write, committed with its effect.

use std::collections::BTreeMap;

use fencepost::sql::{Rows, Statement};

use super::{Job, Verdict};
use crate::sql::{Conflict, Scope, Table, Writes, row};
use crate::{Answer, Code, Error, Id, Result, Time};

/// Of two commits with the same key, the second fails, loads again and finds the first.
pub(crate) const RECORDS: Table = Table {
    name: "idempotency_records",
    columns: &["id", "fingerprint", "status", "body", "created_at"],
    key_columns: 1,
    conflict: Conflict::Fail,
};

/// The records that one batch loaded or has made: a fingerprint and an answer, by key.
#[derive(Default)]
pub(super) struct Records(BTreeMap<Id, (String, Answer)>);

impl Records {
    pub fn select(scope: Scope, keys: &[&Id]) -> Statement {
        let select = "SELECT id, fingerprint, status, body FROM idempotency_records";
        scope.filter().among("id", Id::texts(keys)).read(select, "")
    }

    pub fn read(rows: &Rows) -> Result<Self> {
        let mut records = Self::default();
        for row in rows.iter() {
            let answer = Answer {
                status: row.int(2)? as u16,
                body: row.text(3)?.into(),
                replayed: true,
            };
            let record = (row.text(1)?.into(), answer);
            records.0.insert(Id::trusted(row.text(0)?), record);
        }
        Ok(records)
    }

    /// The job's verdict, if its key has been used.
    pub fn replay(&self, job: &Job) -> Option<Verdict> {
        let (fingerprint, answer) = self.0.get(&job.key)?;
        Some(if *fingerprint == job.fingerprint {
            Verdict::Answered(Answer {
                replayed: true,
                ..answer.clone()
            })
        } else {
            let detail = "this Idempotency-Key was used for another method, path or body";
            Verdict::Refused(Error::new(Code::IdempotencyKeyReused, detail))
        })
    }

    pub fn add(&mut self, job: &Job, answer: &Answer, now: Time, writes: &mut Writes) {
        let status = i64::from(answer.status);
        let stored = row![&job.key, &job.fingerprint, status, &answer.body, now];
        writes.put(&RECORDS, stored);
        let record = (job.fingerprint.clone(), answer.clone());
        self.0.insert(job.key.clone(), record);
    }
}
