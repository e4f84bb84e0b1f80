//! A command: one operation, or a transaction of several that does all or none.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Answer, Decision, Key, Operation, Stop, Turn, World};
use crate::limits::{TRANSACTION_KEYS, TRANSACTION_STEPS, TRANSACTION_STORED_BYTES};
use crate::limits::{TRANSACTION_REPLY_BYTES, TRANSACTION_WRITTEN_BYTES};
use crate::sql::Changes;
use crate::value::{Error, Id, Result};

/// Something to write. [`Service::write`](crate::Service::write) runs it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Command(pub(super) Steps);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Steps {
    One(Operation),
    Transaction(Vec<Operation>),
}

impl Command {
    /// Does all of `steps` or none, each on what those before it left. Answers 200 with their replies
    /// as `results`. A refusal is that of one step, and has its index.
    pub fn transaction(steps: Vec<Self>) -> Self {
        let operations = steps.into_iter().flat_map(|step| match step.0 {
            Steps::One(operation) => vec![operation],
            Steps::Transaction(operations) => operations,
        });
        Self(Steps::Transaction(operations.collect()))
    }

    pub(super) fn operations(&self) -> &[Operation] {
        match &self.0 {
            Steps::One(operation) => std::slice::from_ref(operation),
            Steps::Transaction(operations) => operations,
        }
    }

    /// Whether it only records expiries, for a read. That is harmless to repeat, so it gets no
    /// idempotency record.
    pub(crate) fn is_expiry(&self) -> bool {
        let operations = self.operations();
        !operations.is_empty() && operations.iter().all(Operation::is_expiry)
    }

    /// Refuses what is wrong whatever the data.
    pub(crate) fn check(&self) -> Result<()> {
        let steps = match &self.0 {
            Steps::One(operation) => return operation.check(),
            Steps::Transaction(_) if self.is_expiry() => return Ok(()),
            Steps::Transaction(steps) => steps,
        };
        if !(1..=TRANSACTION_STEPS).contains(&steps.len()) {
            return Err(Error::invalid(format!(
                "steps: must have from 1 to {TRANSACTION_STEPS} entries, not {}",
                steps.len()
            )));
        }
        for (index, step) in steps.iter().enumerate() {
            step.check().map_err(|error| error.in_step(index))?;
        }
        World::default().check_size(self)
    }
}

impl From<Operation> for Command {
    fn from(operation: Operation) -> Self {
        Self(Steps::One(operation))
    }
}

impl World {
    /// In order, and once each.
    pub fn keys(&self, command: &Command) -> Vec<Key> {
        let operations = command.operations().iter();
        let mut keys = Vec::from_iter(operations.flat_map(|it| self.keys_of(it)));
        keys.sort_unstable();
        keys.dedup();
        keys
    }

    /// The size of the rows that the command names.
    pub fn stored_bytes(&self, command: &Command) -> usize {
        let operations = command.operations().iter();
        operations.map(|it| self.stored_bytes_of(it)).sum()
    }

    /// Refuses a transaction that is too large, as far as the look-up has told.
    pub fn check_size(&self, command: &Command) -> Result<()> {
        if matches!(command.0, Steps::One(_)) || command.is_expiry() {
            return Ok(());
        }
        match (self.keys(command).len(), self.stored_bytes(command)) {
            (keys, _) if keys > TRANSACTION_KEYS => Err(Error::invalid(format!(
                "steps: must touch at most {TRANSACTION_KEYS} SKUs, resources, accounts and \
                 prices, not {keys}"
            ))),
            (_, bytes) if bytes > TRANSACTION_STORED_BYTES => Err(Error::invalid(format!(
                "steps: the lines and metadata of the holds and reservations that they name must \
                 take at most {TRANSACTION_STORED_BYTES} bytes, not {bytes}"
            ))),
            _ => Ok(()),
        }
    }

    /// Decides without I/O, and leaves the state as the next command must find it. Expiries come
    /// first, since they stand whatever is decided.
    pub fn decide(&mut self, command: &Command, turn: &mut Turn) -> Decision {
        for operation in command.operations() {
            self.expire(operation, turn)?;
        }
        let answer = match &command.0 {
            Steps::One(operation) => self.decide_one(operation, turn),
            Steps::Transaction(steps) => self.decide_all(steps, !command.is_expiry(), turn),
        };
        let freed = std::mem::take(&mut turn.freed);
        answer.map(|answer| Answer { freed, ..answer })
    }

    fn decide_all(&mut self, steps: &[Operation], is_limited: bool, turn: &mut Turn) -> Decision {
        self.state().into_iter().for_each(|it| it.savepoint());
        let (mut changes, mut results) = (turn.changes.empty(), Vec::new());
        let (mut guarded, mut freed, mut reply_bytes) = (Vec::new(), Vec::new(), 0);
        for (index, step) in steps.iter().enumerate() {
            let id = Id::trusted(&format!("{}-{index:02}", turn.id));
            let mut own = Turn::new(turn.now, &id, &mut changes, turn.loaded, turn.observer);
            let decision = self.decide_one(step, &mut own).and_then(|answer| {
                reply_bytes += answer.body.len();
                if is_limited {
                    check_output(reply_bytes, own.changes)?;
                }
                Ok(answer)
            });
            match decision {
                Ok(answer) => results.push(answer.body),
                Err(stop) => {
                    self.state().into_iter().for_each(|it| it.roll_back());
                    return Err(match stop {
                        Stop::Error(refusal) => refusal.in_step(index).into(),
                        stop => stop,
                    });
                }
            }
            guarded.extend(own.guarded);
            freed.extend(own.freed);
            turn.shown.extend(own.shown);
        }
        turn.changes.extend(changes);
        turn.guarded.extend(guarded);
        turn.freed.extend(freed);
        let results = format!(r#"{{"results":[{}]}}"#, results.join(","));
        Ok(Answer::ok(
            &RawValue::from_string(results).map_err(Error::from)?,
        ))
    }
}

/// Refuses the step that takes a transaction past what only deciding it can tell.
fn check_output(reply_bytes: usize, changes: &Changes) -> Result<()> {
    let (what, most) = if reply_bytes > TRANSACTION_REPLY_BYTES {
        ("replies", TRANSACTION_REPLY_BYTES)
    } else if changes.bytes() > TRANSACTION_WRITTEN_BYTES {
        ("rows and events", TRANSACTION_WRITTEN_BYTES)
    } else {
        return Ok(());
    };
    Err(Error::invalid(format!(
        "steps: their {what} must take at most {most} bytes, and pass that at this step"
    )))
}
