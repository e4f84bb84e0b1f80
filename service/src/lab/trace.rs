//! What one write went through, and the pause that stands for its business logic.

use std::sync::{Arc, Mutex};

use fencepost::Runtime;
use fencepost::platform::{BoxFuture, lock};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::observer::{Event, Observer, Step, Subject};
use crate::settings::{Settings, Strategy, Tenant};
use crate::value::{Result, json};
use crate::workload::{Answer, Command, World};

/// Enough for any picture, and a bound on the trace of an import.
const MOST_OBSERVATIONS: usize = 32;
const MOST_WORK_A_BATCH_MS: u64 = 1000;

/// A result, and how it came about.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Traced<T = Result<Answer>> {
    pub result: T,
    pub trace: Trace,
}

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
    /// The log takes it before a trace is shown.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(ignore)]
    pub subject: Option<Box<Subject>>,
}

/// One step of a write, in epoch milliseconds.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Span {
    pub name: Step,
    pub start_ms: u64,
    pub end_ms: u64,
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
        format!("{members},\"trace\":{}}}", json(self))
    }
}

/// Nobody is answered before the last of a batch has done its work.
pub(crate) fn most_writes_a_batch(settings: &Settings) -> usize {
    (MOST_WORK_A_BATCH_MS / settings.work_ms.max(1)).max(1) as usize
}

/// Writes the trace of one write.
pub(crate) struct Recorder {
    trace: Mutex<Trace>,
    /// Only a sandbox is shown them.
    keeps_values: bool,
    work_ms: u64,
    runtime: Arc<dyn Runtime>,
}

impl Recorder {
    pub fn new(tenant: &Tenant, settings: &Settings, runtime: Arc<dyn Runtime>) -> Arc<Self> {
        Arc::new(Self {
            trace: Mutex::default(),
            keeps_values: tenant.is_sandbox(),
            work_ms: match settings.strategy {
                // It does the other half itself.
                Strategy::EarlyUnlock => settings.work_ms / 2,
                _ => settings.work_ms,
            },
            runtime,
        })
    }

    /// Adds a call to a lane, and what happened there.
    pub async fn include<T, E>(
        &self,
        call: impl Future<Output = Result<Traced<T>, E>>,
    ) -> Result<T, E> {
        let start_ms = self.runtime.now_ms();
        let mut reply = call.await;
        let there = reply.as_mut().map(|it| std::mem::take(&mut it.trace));
        let there = there.unwrap_or_default();
        let served_ms = there.spans.first().map(|span| span.start_ms);
        let mut trace = lock(&self.trace);
        trace.spans.push(Span {
            name: Step::Wait,
            start_ms,
            // The lane may be on another machine, with another clock.
            end_ms: served_ms
                .unwrap_or_else(|| self.runtime.now_ms())
                .max(start_ms),
        });
        trace.spans.extend(there.spans);
        trace.attempts += there.attempts;
        trace.store_calls += 1;
        trace.database_calls += there.database_calls;
        (trace.batch_size, trace.values) = (there.batch_size, there.values);
        trace.subject = there.subject.or(trace.subject.take());
        reply.map(|reply| reply.result)
    }

    pub fn finish<T>(&self, result: T) -> Traced<T> {
        let trace = std::mem::take(&mut *lock(&self.trace));
        Traced { result, trace }
    }

    /// The same, for a write whose last decision may not have been committed.
    pub fn finish_write(&self, command: &Command, result: Result<Answer>) -> Traced {
        let mut traced = self.finish(result);
        (traced.trace.subject).get_or_insert_with(|| Box::new(World::default().subject(command)));
        if traced.result.is_err() {
            (traced.trace.values.iter_mut()).for_each(|value| value.written = None);
        }
        traced
    }
}

impl Observer for Recorder {
    fn note(&self, event: Event) {
        let mut trace = lock(&self.trace);
        match event {
            Event::Ended(name, start_ms) => {
                if name == Step::Load {
                    trace.values.clear();
                }
                let end_ms = self.runtime.now_ms();
                trace.spans.push(Span {
                    name,
                    start_ms,
                    end_ms,
                });
            }
            Event::DatabaseCalls(calls) => trace.database_calls += calls,
            Event::StoreCalls(calls) => trace.store_calls += calls,
            Event::Decided(batch_size) => {
                (trace.attempts, trace.batch_size) = (trace.attempts + 1, batch_size as u32);
            }
            Event::Found(subject) => trace.subject = Some(Box::new(subject.clone())),
            Event::Read(key, name, value) => {
                if self.keeps_values && trace.values.len() < MOST_OBSERVATIONS {
                    trace.values.push(Observation {
                        key: key.to_string(),
                        name: name.into(),
                        read: value.to_string(),
                        written: None,
                    });
                }
            }
            Event::Wrote(key, name, value) => {
                let is_it = |seen: &&mut Observation| seen.key == key.as_str() && seen.name == name;
                if let Some(seen) = trace.values.iter_mut().rfind(is_it) {
                    seen.written = Some(value.to_string());
                }
            }
        }
    }

    fn work(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            if self.work_ms > 0 {
                let start_ms = self.runtime.now_ms();
                self.runtime.sleep(self.work_ms).await;
                self.note(Event::Ended(Step::Work, start_ms));
            }
        })
    }
}
