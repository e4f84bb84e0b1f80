//! A client's copy of one lock's row, brought up to date by replaying the journal.
//!
//! The snapshot is a line with its time, the queue's header, and the queue's records. Each line of
//! the journal is the database's time, a space, and a JSON array of operations. After the word
//! `if`, the array is applied only as long as each operation finds its owner holding the lock.
//!
//! In format 1 the snapshot is JSON, and a line has one operation and no array. A client of that
//! format fails on the first array that it meets, so it is never granted what it appends later.

use serde::Deserialize;

use crate::json;
use crate::queue::{Format1, Handoff, Operation, Outcome, Queue};

const CONDITIONAL: &str = "if";

pub struct Replica {
    pub epoch: String,
    pub snapshot_bytes: usize,
    /// How much of this epoch's journal has been replayed.
    pub journal_bytes: usize,
    last_line: String,
    at_ms: u64,
    /// The queue, until the first line of format 2 takes it over.
    format1: Option<Format1>,
    queue: Queue,
    /// One for each line that was replayed, since replies can come out of order.
    receipts: Vec<Receipt>,
}

/// Where to read on: at the last line that was replayed. If another line stands there, the
/// database has lost writes, as in a failover, and the replica is void.
#[derive(Default)]
pub struct Bookmark {
    pub epoch: String,
    pub start: usize,
    pub line: String,
}

/// What one line of the journal brought about.
#[derive(Clone, Default)]
pub struct Receipt {
    /// Where the line ends.
    end: usize,
    /// One for each operation.
    pub outcomes: Vec<Outcome>,
    pub handoffs: Vec<Handoff>,
}

#[derive(Default, Deserialize)]
struct Format1Snapshot {
    at_ms: u64,
    queue: Format1,
}

/// A line of the journal, less its time. It is ASCII, since the databases differ on whether
/// `SUBSTR` counts bytes or characters.
pub fn journal_entry(operations: &[Operation], is_conditional: bool) -> String {
    let mut entry = String::from(if is_conditional { CONDITIONAL } else { "" });
    for unit in json::write(operations).encode_utf16() {
        match unit {
            ..0x80 => entry.push(unit as u8 as char),
            _ => entry += &format!("\\u{unit:04x}"),
        }
    }
    entry + "\n"
}

impl Replica {
    pub fn open(epoch: &str, snapshot: &str) -> Option<Self> {
        let (at_ms, format1, queue) = match snapshot.split_once('\n') {
            Some((at_ms, lines)) => {
                let mut lines = lines.split('\n');
                let queue = Queue::from_records(lines.next()?, lines)?;
                (at_ms.parse().ok()?, None, queue)
            }
            None => {
                let old = match snapshot {
                    "" => Format1Snapshot::default(),
                    text => json::read(text)?,
                };
                (old.at_ms, Some(old.queue), Queue::default())
            }
        };
        Some(Self {
            epoch: epoch.into(),
            snapshot_bytes: snapshot.len(),
            journal_bytes: 0,
            last_line: String::new(),
            at_ms,
            format1,
            queue,
            receipts: Vec::new(),
        })
    }

    pub fn bookmark(&self) -> Bookmark {
        Bookmark {
            epoch: self.epoch.clone(),
            start: self.journal_bytes - self.last_line.len(),
            line: self.last_line.clone(),
        }
    }

    /// Replays what is new in `tail`, the journal from byte `start` on, and tells of its last line.
    pub fn catch_up(&mut self, start: usize, tail: &str) -> Option<Receipt> {
        let unseen = tail.get(self.journal_bytes.checked_sub(start)?..);
        for line in unseen.unwrap_or_default().split_inclusive('\n') {
            let receipt = self.replay(line)?;
            self.journal_bytes += line.len();
            line.clone_into(&mut self.last_line);
            let end = self.journal_bytes;
            self.receipts.push(Receipt { end, ..receipt });
        }
        let mut latest_first = self.receipts.iter().rev();
        latest_first
            .find(|it| it.end == start + tail.len())
            .cloned()
    }

    pub fn into_queue(self) -> Queue {
        self.format1.map_or(self.queue, Queue::from)
    }

    pub fn snapshot(&self) -> String {
        let mut snapshot = format!("{}\n{}", self.at_ms, self.queue.header());
        for record in self.queue.owners().filter_map(|it| self.queue.record(it)) {
            snapshot.push('\n');
            snapshot.push_str(&record);
        }
        snapshot
    }

    fn replay(&mut self, line: &str) -> Option<Receipt> {
        let (at_ms, text) = line.split_once(' ')?;
        // A line's time is read before its statement waits for the row.
        self.at_ms = self.at_ms.max(at_ms.parse().ok()?);
        let now_us = self.at_ms.checked_mul(1000)?;
        let mut receipt = Receipt::default();
        let conditional = text.strip_prefix(CONDITIONAL);
        let text = conditional.unwrap_or(text);
        if !text.starts_with('[') {
            let operation = json::read(text)?;
            match (&mut self.format1, &operation) {
                (Some(queue), _) => queue.replay(&operation, self.at_ms),
                // Its sender was answered with an error, but has surely let go.
                (None, Operation::Release { .. }) => drop(self.queue.apply(&operation, now_us)),
                (None, _) => {}
            }
            return Some(receipt);
        }
        if let Some(old) = self.format1.take() {
            self.queue = old.into();
        }
        for operation in json::read::<Vec<Operation>>(text)? {
            let applied = self.queue.apply(&operation, now_us);
            receipt.outcomes.push(applied.outcome);
            receipt.handoffs.extend(applied.handoffs);
            if conditional.is_some() && receipt.outcomes.last() != Some(&Outcome::Held(true)) {
                break;
            }
        }
        Some(receipt)
    }
}
