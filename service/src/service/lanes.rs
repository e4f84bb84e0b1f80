//! The messages between a request and its lane, and both ends of that way.

use std::sync::Arc;

use fencepost::Runtime;
use fencepost::sql::{Row, Statement};
use serde::{Deserialize, Serialize};

use super::Service;
use crate::lab::{Recorder, Traced, most_writes_a_batch};
use crate::lane::{Lane, Readers};
use crate::pipeline::{Outcome, Pending, Pipeline, Write};
use crate::settings::{Settings, Tenant};
use crate::sql::Database;
use crate::value::{Code, Error, Result, digest};
use crate::workload::World;

/// How long past a write's deadline its batch may still be running.
const REPLY_GRACE_MS: u64 = 20_000;
/// A lane is shared by all keys, so even a write that will not wait for its own must wait for a turn.
const LEAST_WAIT_MS: u64 = 250;

/// Something for a [`LaneServer`] to do.
#[derive(Debug, Serialize, Deserialize)]
pub struct LaneRequest {
    tenant: Tenant,
    settings: Settings,
    lane: u32,
    task: Task,
}

#[derive(Debug, Serialize, Deserialize)]
enum Task {
    Write(Box<Write>),
    Read(Statement),
}

/// What came of a [`LaneRequest`].
#[derive(Debug, Serialize, Deserialize)]
pub struct LaneReply(Reply);

#[derive(Debug, Serialize, Deserialize)]
enum Reply {
    Write(Box<Traced<Outcome>>),
    Read(Result<Vec<Row>>),
    /// The lane's task was cancelled.
    Stopped,
}

/// Why a [`LaneRequest`] got no reply.
#[derive(Clone, Debug)]
pub enum SendError {
    /// The lane has other settings or other code than its sender, and did nothing.
    OtherDeployment,
    /// Its host has too much to do, and never handed it over.
    TurnedAway(String),
    /// Its host has too much to do, and must not be asked again. The lane may have acted.
    Overloaded(String),
    /// The lane may have acted.
    Unanswered(String),
}

impl LaneRequest {
    /// Raise this with each change to what a request or a reply holds. A lane can outlive the
    /// release that started it, and is never sent another version.
    pub const VERSION: u32 = 6;

    /// Whose data it is about.
    pub fn tenant(&self) -> &Tenant {
        &self.tenant
    }

    /// Whether it will share a batch with the others of its kind that come with it.
    pub fn is_small_write(&self) -> bool {
        matches!(&self.task, Task::Write(write) if !write.is_large())
    }

    /// The name of the server that it is for, within a deployment.
    pub fn address(&self) -> String {
        let (lane, database) = (self.lane, self.settings.database.name());
        match self.task {
            Task::Write(_) => format!("{}:lane:{lane}:{database}", self.tenant),
            // A statement names its tenant, so sandboxes can share these.
            Task::Read(_) => format!("reads:{lane}:{database}"),
        }
    }
}

/// Serves the requests for one [`LaneRequest::address`].
#[derive(Default)]
pub struct LaneServer {
    lane: Arc<Lane>,
    readers: Arc<Readers>,
}

impl LaneServer {
    /// `connect` is called when it needs another connection, which it closes when that is idle.
    pub async fn serve(
        &self,
        request: LaneRequest,
        runtime: Arc<dyn Runtime>,
        connect: impl FnOnce(&Settings) -> Result<Database>,
    ) -> LaneReply {
        let (tenant, settings) = (request.tenant, request.settings);
        let connect = || connect(&settings);
        LaneReply(match request.task {
            Task::Read(statement) => Reply::Read(
                self.readers
                    .read(statement, &tenant, runtime, connect)
                    .await,
            ),
            Task::Write(mut write) => {
                write.wait_ms = write.wait_ms.max(LEAST_WAIT_MS);
                let recorder = Recorder::new(&tenant, &settings, runtime.clone());
                let (pending, outcome) = Pending::new(*write, recorder.clone(), runtime.now_ms());
                self.lane.submit(pending, || {
                    let database = connect()?;
                    let pipeline = Pipeline {
                        tenant,
                        database,
                        runtime,
                    };
                    Ok((pipeline, most_writes_a_batch(&settings)))
                });
                match outcome.await {
                    Ok(outcome) => Reply::Write(Box::new(recorder.finish(outcome))),
                    Err(_) => Reply::Stopped,
                }
            }
        })
    }
}

impl Service {
    pub(super) async fn send_write(&self, write: &Write) -> Result<Traced<Outcome>, SendError> {
        let task = Task::Write(Box::new(write.clone()));
        match self.send(self.lane_of(write), task, write.wait_ms).await? {
            Reply::Write(outcome) => Ok(*outcome),
            _ => Err(SendError::Unanswered("the lane stopped".into())),
        }
    }

    /// Writes that share their first key share a lane, so that most conflicts never arise.
    fn lane_of(&self, write: &Write) -> u32 {
        if self.lanes == 1 {
            return 0;
        }
        let keys = World::default().keys(&write.command);
        let name = keys.first().map_or(write.id.as_str(), |key| key.as_str());
        let mix = |sum: u32, byte| sum.wrapping_mul(31).wrapping_add(u32::from(byte));
        digest(name).bytes().fold(0, mix) % self.lanes
    }

    /// Runs a query. Under a strategy with lanes, a server with no pool before it is read through
    /// shared connections.
    pub(crate) async fn rows(&self, statement: Statement) -> Result<Vec<Row>> {
        let session = self.database.session.as_ref();
        if self.settings.strategy.has_lanes() && session.is_some_and(|it| !it.server().is_pooled())
        {
            let lane = self.runtime.between(0, u64::from(self.lanes) - 1) as u32;
            let send = || self.send(lane, Task::Read(statement.clone()), 0);
            let reply = match send().await {
                // Its object may have been reset.
                Err(SendError::Unanswered(_)) => send().await,
                reply => reply,
            };
            match reply {
                Ok(Reply::Read(rows)) => return rows,
                Ok(_) | Err(SendError::OtherDeployment) => {}
                Err(SendError::Unanswered(cause)) => return Err(Error::unavailable(cause)),
                Err(SendError::TurnedAway(cause) | SendError::Overloaded(cause)) => {
                    return Err(Error::new(Code::Busy, cause));
                }
            }
        }
        Ok(self.database.sql.query(statement).await?.rows)
    }

    /// Runs a query that always gives a row.
    pub(crate) async fn one_row(&self, statement: Statement) -> Result<Row> {
        let row = self.rows(statement).await?.pop();
        row.ok_or_else(|| Error::unavailable("the database gave no row"))
    }

    async fn send(&self, lane: u32, task: Task, wait_ms: u64) -> Result<Reply, SendError> {
        let request = LaneRequest {
            tenant: self.tenant.clone(),
            settings: self.settings,
            lane,
            task,
        };
        let sent = self.backends.send(request);
        match self.runtime.timeout(wait_ms + REPLY_GRACE_MS, sent).await {
            Some(reply) => Ok(reply?.0),
            None => Err(SendError::Unanswered(
                "the lane did not answer in time".into(),
            )),
        }
    }
}
