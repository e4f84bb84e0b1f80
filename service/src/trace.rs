//! What one write went through.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The story of one write.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Trace {
    /// The isolate that took the request.
    pub instance: String,
    /// How often it was decided. More than 1 means that a commit failed.
    pub attempts: u32,
    /// Its steps, in order.
    pub spans: Vec<Span>,
    /// Requests to Redis, Durable Objects or the lease table.
    pub store_calls: u32,
    /// Batches of statements sent to the database, shared with the others in its batch.
    pub database_calls: u32,
    /// How many writes were decided together in its last attempt.
    pub batch_size: u32,
    /// What its last attempt read, and what it decided to write.
    pub values: Vec<Observation>,
}

/// One step of a write, in epoch milliseconds.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Span {
    pub name: Step,
    pub start_ms: u64,
    pub end_ms: u64,
}

/// What a write was doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Wait,
    Load,
    Work,
    Commit,
    Release,
}

impl Step {
    /// The step's name in a trace.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Wait => "wait",
            Self::Load => "load",
            Self::Work => "work",
            Self::Commit => "commit",
            Self::Release => "release",
        }
    }
}

/// A value that a decision rested on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Observation {
    /// The SKU, resource or account.
    pub key: String,
    /// `available`, `overlapping` (reservations), `balance` or `holding`.
    pub name: String,
    pub read: String,
    /// Null if the write was refused.
    #[schema(required)]
    pub written: Option<String>,
}

impl Trace {
    /// `object`, which is a JSON object with at least one member, with this as its `trace`.
    pub fn attach(&self, object: &str) -> String {
        let members = object.strip_suffix('}').unwrap_or(object);
        format!("{members},\"trace\":{}}}", crate::json(self))
    }

    /// Adds what happened next.
    pub(crate) fn continue_with(&mut self, next: Self) {
        self.attempts += next.attempts;
        self.spans.extend(next.spans);
        self.store_calls += next.store_calls;
        self.database_calls += next.database_calls;
        self.batch_size = next.batch_size;
        self.values = next.values;
    }

    pub(crate) fn span(&mut self, name: Step, start_ms: u64, end_ms: u64) {
        self.spans.push(Span {
            name,
            start_ms,
            end_ms,
        });
    }
}
