//! Why a write takes effect at most once, however often it is sent or committed.
//!
//! 1. Every write has a key: its caller's, or else one of ours.
//! 2. A commit stores the write's answer under that key, in the same transaction as its effect.
//!    If the key has an answer already, that fails the whole commit. So of any number of commits,
//!    even ones that are still on their way, at most one is applied.
//! 3. A load reads the key's record. If there is one, it is the outcome, and nothing is decided.
//! 4. A commit or a send that gets no reply leaves the write *in doubt*. By 2 and 3, running it again
//!    is safe: it either finds its own record, or commits one that shuts the earlier commit out.
//! 5. A refusal has no effect to protect, but an earlier send could still land after it. So unless
//!    no other send can exist, a refusal is recorded too. It binds only the sends that arrived
//!    before it; a later one is decided afresh, and replaces it.
//! 6. So doubt ends when a record has been read or committed. A write that is still in doubt when
//!    its time runs out is `outcome_unknown`, and its caller gets the key, to go on from 4.

use std::collections::BTreeMap;

use fencepost::Runtime;
use fencepost::sql::{Dialect, Row, Rows, SqlError, SqlErrorKind, Statement, Value};
use serde::{Deserialize, Serialize};

use crate::sql::{Changes, OnConflict, Parts, Scope, Table, row};
use crate::value::{Code, Error, Id, Result, idempotency_key, json};
use crate::workload::{Answer, Command, Decision, Fingerprint, Stop};

/// Keeps a refusal in one row, whatever the size of its request.
const MOST_STORED_SKUS: usize = 40;

/// `created_at` is when the write arrived, or for a refusal, up to when it binds.
pub(crate) const RECORDS: Table = Table {
    name: "idempotency_records",
    columns: &["id", "fingerprint", "status", "body", "created_at"],
    key_columns: 1,
    conflict: OnConflict::Assign(replace_earlier_refusal),
};

static BODY: Parts = Parts::new("record_parts", &RECORDS, "body");

/// Any other stored record gets NULL in a `NOT NULL` column, which fails the commit.
fn replace_earlier_refusal(dialect: Dialect) -> String {
    let [fingerprint, status, body, created_at] =
        ["fingerprint", "status", "body", "created_at"].map(|column| dialect.inserted(column));
    format!(
        "fingerprint = CASE WHEN idempotency_records.status BETWEEN 400 AND 499 \
         AND idempotency_records.created_at < {created_at} THEN {fingerprint} END, \
         status = {status}, body = {body}, created_at = {created_at}"
    )
}

/// What tells the sends of one write from all others.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Idempotency {
    key: Id,
    is_callers_key: bool,
    /// The caller's key as its header spelled it, if that is not `key`.
    spelling: Option<Id>,
    fingerprint: Fingerprint,
    /// When its request began to arrive, which tells whether a refusal came after it.
    arrived_ms: u64,
    pub in_doubt: bool,
}

impl Idempotency {
    pub(super) fn new(
        command: &Command,
        header: Option<Id>,
        new_key: impl FnOnce() -> Id,
        arrived_ms: u64,
    ) -> Self {
        let meant = |header: &Id| idempotency_key(header.as_str()).unwrap_or(header.clone());
        let key = header.as_ref().map_or_else(new_key, meant);
        Self {
            is_callers_key: header.is_some(),
            spelling: header.filter(|header| *header != key),
            key,
            fingerprint: Fingerprint::of(command),
            arrived_ms,
            in_doubt: false,
        }
    }

    pub fn key(&self) -> &Id {
        &self.key
    }

    /// Whether no other send of it can have taken effect, or be on its way.
    pub fn is_only_send(&self) -> bool {
        !self.is_callers_key && !self.in_doubt
    }

    /// A lane was sent the write, and did not answer.
    pub fn send_went_unanswered(&mut self) {
        self.in_doubt = true;
    }

    /// The commit of a batch in which it got `decision` has ended like this.
    pub(super) fn commit_ended(&mut self, decision: &Decision, error: Option<&SqlError>) {
        match (decision, error) {
            (Ok(_) | Err(Stop::Error(_)), None) => self.in_doubt = false,
            (Ok(_), Some(error)) if error.kind == SqlErrorKind::OutcomeUnknown => {
                self.in_doubt = true;
            }
            _ => {}
        }
    }

    /// What its caller is told, when the last send ended with `result`.
    pub async fn conclude(self, result: Result<Answer>, runtime: &dyn Runtime) -> Result<Answer> {
        match result {
            Err(cause) if self.in_doubt => Err(Error {
                idempotency_key: Some(self.key),
                ..Error::new(
                    Code::OutcomeUnknown,
                    format!(
                        "the write may have taken effect; send it again with this \
                         Idempotency-Key to find out ({})",
                        // That is true only of the last send.
                        cause.to_string().trim_end_matches("; nothing was written")
                    ),
                )
            }),
            Err(refusal) if refusal.code.status() < 500 && self.is_callers_key => {
                // It binds the sends that arrive in its millisecond. The caller's next must not.
                runtime.sleep(1).await;
                Err(refusal)
            }
            result => result,
        }
    }

    /// The keys that its record is looked for under. Release 0.1 stored it under its spelling, so
    /// without that, a retry across the upgrade would take effect twice.
    fn record_keys(&self) -> impl Iterator<Item = &Id> {
        self.spelling.iter().chain([&self.key])
    }
}

struct Record {
    fingerprint: String,
    outcome: Result<Answer>,
    created_ms: u64,
}

/// The records that one batch loaded or has made, by key.
#[derive(Default)]
pub(super) struct Records {
    by_key: BTreeMap<Id, Record>,
    /// When the load was sent, on this machine's wall clock.
    asked_ms: u64,
}

impl Records {
    pub fn select<'a>(scope: Scope, writes: impl Iterator<Item = &'a Idempotency>) -> Statement {
        let keys = Vec::from_iter(writes.flat_map(Idempotency::record_keys));
        StoredReply::select(scope, &keys)
    }

    pub fn read(rows: &Rows, asked_ms: u64) -> Result<Self> {
        let mut by_key = BTreeMap::new();
        for row in rows.iter() {
            let outcome = match (row.int(2)? as u16, row.text(3)?) {
                (400.., problem) => Err(serde_json::from_str(problem)?),
                (status, body) => Ok(Answer {
                    status,
                    body: body.into(),
                    replayed: true,
                    freed: Vec::new(),
                }),
            };
            let record = Record {
                fingerprint: row.text(1)?.into(),
                outcome,
                created_ms: row.int(4)? as u64,
            };
            by_key.insert(Id::trusted(row.text(0)?), record);
        }
        Ok(Self { by_key, asked_ms })
    }

    /// The write's outcome, if a record binds it.
    pub fn replay(&self, write: &Idempotency) -> Option<Decision> {
        let records = write.record_keys().filter_map(|key| self.by_key.get(key));
        let record = records
            .filter(|record| record.outcome.is_ok() || write.arrived_ms <= record.created_ms)
            .min_by_key(|record| record.outcome.is_err())?;
        if !write.fingerprint.matches(&record.fingerprint) {
            let detail = "this Idempotency-Key was used for another method, path or body";
            return Some(Err(Error::new(Code::IdempotencyKeyReused, detail).into()));
        }
        Some(record.outcome.clone().map_err(Stop::Error))
    }

    /// Records `decision`, if it needs that. A record checks no version, so refusals compete neither
    /// with each other nor with sales.
    pub fn add(&mut self, write: &Idempotency, decision: &Decision, changes: &mut Changes) {
        let (outcome, created_ms) = match decision {
            Ok(answer) => {
                let replayed = Answer {
                    replayed: true,
                    ..answer.clone()
                };
                (Ok(replayed), write.arrived_ms)
            }
            // A lane's clock may be behind that of the write's sender.
            Err(Stop::Error(refusal)) if !write.is_only_send() => {
                (Err(refusal.clone()), self.asked_ms.max(write.arrived_ms))
            }
            Err(_) => return,
        };
        let record = Record {
            fingerprint: write.fingerprint.as_str().into(),
            outcome,
            created_ms,
        };
        record.store(&write.key, self.by_key.contains_key(&write.key), changes);
        self.by_key.insert(write.key.clone(), record);
    }
}

impl Record {
    fn store(&self, key: &Id, replaces: bool, changes: &mut Changes) {
        let (status, body): (u16, Value) = match &self.outcome {
            Ok(answer) => (answer.status, BODY.store(key, &answer.body, changes).into()),
            Err(refusal) => {
                let skus = refusal.skus.iter().take(MOST_STORED_SKUS);
                let shortages = refusal.shortages.iter().take(MOST_STORED_SKUS);
                let brief = Error {
                    skus: skus.cloned().collect(),
                    shortages: shortages.cloned().collect(),
                    ..refusal.clone()
                };
                (refusal.code.status(), json(&brief).into())
            }
        };
        let created_at = self.created_ms as i64;
        let row = row![key, &self.fingerprint, i64::from(status), body, created_at];
        match replaces {
            true => changes.put(&RECORDS, row),
            false => changes.put_new(&RECORDS, row),
        }
    }
}

/// A record whose reply is to be rewritten.
pub(crate) struct StoredReply<'a>(pub &'a Row);

impl StoredReply<'_> {
    pub fn select(scope: Scope, keys: &[&Id]) -> Statement {
        let body = BODY.whole(scope.dialect);
        let select = format!("id, fingerprint, status, {body} AS body, created_at");
        (scope.by_ids(RECORDS.name, &["id"], keys)).read(&select)
    }

    /// An expression for the size of a reply, in a query on the records.
    pub fn bytes(dialect: Dialect) -> String {
        format!("OCTET_LENGTH({})", BODY.whole(dialect))
    }

    pub fn body(&self) -> Result<&str> {
        Ok(self.0.text(3)?)
    }

    /// The commit fails if the key has been swept and used again since.
    pub fn rewrite(&self, body: &str, changes: &mut Changes) -> Result<()> {
        static SAME_RECORDS: Table = Table {
            conflict: OnConflict::Assign(|dialect| {
                let [body, created_at] = ["body", "created_at"].map(|it| dialect.inserted(it));
                format!(
                    "body = CASE WHEN idempotency_records.created_at = {created_at} THEN {body} END"
                )
            }),
            ..RECORDS
        };
        let (key, mut row) = (Id::trusted(self.0.text(0)?), self.0.0.clone());
        BODY.clear(&key, self.body()?, changes);
        row[3] = BODY.store(&key, body, changes).into();
        changes.put(&SAME_RECORDS, row);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::fixture::{id, parse};

    fn sale(key: Option<&str>, quantity: i64, arrived_ms: u64) -> Idempotency {
        let request = parse(serde_json::json!({"quantity": quantity}));
        let command = Command::decrease_stock(id("tea"), request);
        Idempotency::new(&command, key.map(id), || id("ours"), arrived_ms)
    }

    fn sold_out() -> Decision {
        Err(Error::new(Code::InsufficientStock, "none left").into())
    }

    /// The records after `decision` on `write`, in a load that was sent at 100 ms.
    fn after(write: &Idempotency, decision: &Decision) -> Records {
        let mut records = Records::read(&Rows::default(), 100).unwrap();
        records.add(write, decision, &mut Changes::new(Dialect::Postgres));
        records
    }

    #[test]
    fn an_answer_is_replayed_to_the_same_request_only() {
        let records = after(&sale(Some("k"), 1, 50), &Ok(Answer::ok(&1)));
        let repeat = records.replay(&sale(Some("\"k\""), 1, 999));
        assert!(repeat.unwrap().unwrap().replayed);
        let Some(Err(Stop::Error(reuse))) = records.replay(&sale(Some("k"), 2, 999)) else {
            panic!("another request got the answer");
        };
        assert_eq!(reuse.code, Code::IdempotencyKeyReused);
    }

    #[test]
    fn a_refusal_binds_the_sends_that_arrived_before_its_load() {
        let records = after(&sale(Some("k"), 1, 50), &sold_out());
        assert_eq!(records.replay(&sale(Some("k"), 1, 100)), Some(sold_out()));
        assert_eq!(records.replay(&sale(Some("k"), 1, 101)), None);
    }

    #[test]
    fn a_refusal_without_a_key_is_recorded_only_when_in_doubt() {
        let mut write = sale(None, 1, 50);
        assert_eq!(after(&write, &sold_out()).replay(&write), None);
        write.send_went_unanswered();
        assert_eq!(after(&write, &sold_out()).replay(&write), Some(sold_out()));
    }

    #[test]
    fn doubt_lasts_until_a_decision_is_committed() {
        let (mut write, sold) = (sale(None, 1, 50), Ok(Answer::ok(&1)));
        let failure = |kind| SqlError::new(kind, "");
        write.commit_ended(&sold, Some(&failure(SqlErrorKind::NotNull)));
        assert!(!write.in_doubt);
        write.commit_ended(&sold, Some(&failure(SqlErrorKind::OutcomeUnknown)));
        write.commit_ended(&sold, Some(&failure(SqlErrorKind::Unavailable)));
        write.commit_ended(&Err(Stop::Again), None);
        assert!(write.in_doubt);
        write.commit_ended(&sold_out(), None);
        assert!(!write.in_doubt);
    }
}
