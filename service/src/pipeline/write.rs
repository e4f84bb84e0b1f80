//! A command on its way, here or to a lane.

use std::sync::Arc;

use fencepost::Runtime;
use futures_channel::oneshot::{Receiver, Sender, channel};
use serde::{Deserialize, Serialize};

use super::idempotency::Idempotency;
use crate::observer::Observer;
use crate::value::{Id, json};
use crate::workload::{Command, Decision, Key};

/// A write is large past this. Its sender must find room for it, and a lane runs it apart from sales.
const SMALL_BYTES: usize = 4 * 1024;

/// A command, with all that is needed to run it again without harm.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Write {
    /// Names what the command creates.
    pub id: Id,
    pub command: Command,
    pub idempotency: Idempotency,
    command_bytes: usize,
    /// The size of the stored rows that it names, if that is large and its sender has found room.
    pub stored_bytes: usize,
    /// What was left of its wait when it was sent.
    pub wait_ms: u64,
}

impl Write {
    pub fn new(command: Command, key: Option<Id>, arrived_ms: u64, runtime: &dyn Runtime) -> Self {
        // With the time first, new rows go to the end of each index.
        let new_id = || Id::trusted(&format!("{:012x}{}", runtime.now_ms(), runtime.unique_id()));
        let arrived_ms = arrived_ms.saturating_sub(runtime.ahead_ms());
        Self {
            id: new_id(),
            idempotency: Idempotency::new(&command, key, new_id, arrived_ms),
            command_bytes: json(&command).len(),
            stored_bytes: 0,
            command,
            wait_ms: 0,
        }
    }

    pub fn bytes(&self) -> usize {
        self.command_bytes + self.stored_bytes
    }

    pub fn is_large(&self) -> bool {
        self.bytes() > SMALL_BYTES
    }

    /// How large the stored rows that it names may be.
    pub fn room(&self) -> usize {
        self.stored_bytes.max(SMALL_BYTES)
    }
}

/// What came of one send of a write.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Outcome {
    pub decision: Decision,
    /// Whether the write may yet take effect, or has without its answer being known.
    pub in_doubt: bool,
}

/// A write that is waiting or running in this process.
pub(crate) struct Pending {
    pub write: Write,
    pub deadline_ms: u64,
    pub(super) observer: Arc<dyn Observer>,
    /// In order. They are known once its batch has looked them up.
    pub(super) keys: Vec<Key>,
    reply: Sender<Outcome>,
}

impl Pending {
    pub fn new(
        write: Write,
        observer: Arc<dyn Observer>,
        now_ms: u64,
    ) -> (Self, Receiver<Outcome>) {
        let (reply, outcome) = channel();
        let pending = Self {
            deadline_ms: now_ms + write.wait_ms,
            write,
            observer,
            keys: Vec::new(),
            reply,
        };
        (pending, outcome)
    }

    pub fn finish(self, decision: Decision) {
        let in_doubt = self.write.idempotency.in_doubt;
        drop(self.reply.send(Outcome { decision, in_doubt }));
    }
}

pub(super) fn commands(writes: &[Pending]) -> Vec<&Command> {
    writes
        .iter()
        .map(|pending| &pending.write.command)
        .collect()
}
