//! The writes that wait in a lane.

use std::collections::VecDeque;

use crate::pipeline::Pending;
use crate::value::{Code, Error};

/// About a second's work. It bounds the memory and the delay of a lane whose callers outpace it.
const MOST_WAITING: usize = 1000;
const MOST_WAITING_BYTES: usize = 8 << 20;
const MOST_WRITES_A_BATCH: usize = 250;
const MOST_BYTES_A_BATCH: usize = 256 * 1024;

/// Small writes and large ones wait apart and take turns, so imports delay a sale by one at most.
#[derive(Default)]
pub(super) struct Queue {
    small: Fifo,
    large: Fifo,
    is_larges_turn: bool,
}

#[derive(Default)]
struct Fifo {
    writes: VecDeque<Pending>,
    bytes: usize,
}

impl Queue {
    /// Refuses the write at once if too many of its kind wait.
    pub fn push(&mut self, pending: Pending) {
        let fifo = match pending.write.is_large() {
            true => &mut self.large,
            false => &mut self.small,
        };
        let count = fifo.writes.len();
        if count >= MOST_WAITING || fifo.bytes >= MOST_WAITING_BYTES {
            let detail = format!("{count} writes are waiting already; nothing was written");
            return pending.finish(Err(Error::new(Code::Busy, detail).into()));
        }
        fifo.push(pending);
    }

    pub fn is_empty(&self) -> bool {
        self.small.writes.is_empty() && self.large.writes.is_empty()
    }

    /// The next batch, in order of arrival.
    pub fn take(&mut self, most_writes: usize, now_ms: u64) -> Vec<Pending> {
        self.dismiss_late(now_ms);
        let is_large =
            self.small.writes.is_empty() || (self.is_larges_turn && !self.large.writes.is_empty());
        self.is_larges_turn = !is_large;
        let fifo = if is_large {
            &mut self.large
        } else {
            &mut self.small
        };
        let (mut count, mut bytes) = (0, 0);
        for pending in fifo
            .writes
            .iter()
            .take(most_writes.min(MOST_WRITES_A_BATCH))
        {
            if count > 0 && bytes + pending.write.bytes() > MOST_BYTES_A_BATCH {
                break;
            }
            (count, bytes) = (count + 1, bytes + pending.write.bytes());
        }
        fifo.bytes -= bytes;
        fifo.writes.drain(..count).collect()
    }

    /// Tells those whose time has run out.
    pub fn dismiss_late(&mut self, now_ms: u64) {
        let is_late = |pending: &Pending| now_ms > pending.deadline_ms;
        for fifo in [&mut self.small, &mut self.large] {
            if !fifo.writes.iter().any(is_late) {
                continue;
            }
            for pending in std::mem::take(fifo).writes {
                match is_late(&pending) {
                    true => pending.finish(Err(Error::busy().into())),
                    false => fifo.push(pending),
                }
            }
        }
    }
}

impl Fifo {
    fn push(&mut self, pending: Pending) {
        self.bytes += pending.write.bytes();
        self.writes.push_back(pending);
    }
}
