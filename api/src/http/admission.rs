//! Bounds the memory of the requests that a process serves at once.
//!
//! Cloudflare ends an isolate at 128 MB, with every request in it, and an import takes about twenty
//! times its body on the way to the database. So large requests are counted, and refused past a bound.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use fencepost::platform::lock;
use fencepost_service::{Code, Error, Result};

/// A request up to this size is never counted or refused, so that sales go on beside imports.
pub const SMALL_BYTES: usize = 4 * 1024;
/// The same for a reply.
pub const SMALL_REPLY_BYTES: usize = 64 * 1024;
/// A large request is refused once the others of its pool count for this much. Its own size does
/// not matter, or a stream of lesser ones could keep the largest out for ever.
const POOL_BYTES: usize = 1536 * 1024;
/// As much for the replies to reads, which take no more than their own size.
const REPLY_POOL_BYTES: usize = 8 * 1024 * 1024;
/// A request that the host kills runs no `Drop`, and must not keep its room for good.
const LONGEST_STAY_MS: u64 = 120_000;

/// One for the process, whose memory it bounds.
static ADMITTED: Mutex<Vec<Weak<Admission>>> = Mutex::new(Vec::new());

/// Each has its own room, so that imports cost no lock its lease, and strangers stop neither.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pool {
    Data,
    Locks,
    Strangers,
    Replies,
    StrangersReplies,
}

/// The room that one request has, until this is dropped.
pub struct Admission {
    pool: Pool,
    since_ms: u64,
    bytes: AtomicUsize,
}

impl Admission {
    pub fn new(pool: Pool, now_ms: u64) -> Arc<Self> {
        Arc::new(Self {
            pool,
            since_ms: now_ms,
            bytes: 0.into(),
        })
    }

    /// Counts `more` bytes, unless there is no room.
    pub fn add(self: &Arc<Self>, more: usize) -> Result<()> {
        let bytes = self.bytes.load(Relaxed) + more;
        if more > 0 && bytes > SMALL_BYTES {
            self.join(&mut lock(&ADMITTED))?;
        }
        self.bytes.store(bytes, Relaxed);
        Ok(())
    }

    /// Room for the reply to this request, which is a read.
    pub fn for_reply(&self, bytes: usize, now_ms: u64) -> Result<Arc<Self>> {
        let pool = match self.pool {
            Pool::Strangers => Pool::StrangersReplies,
            _ => Pool::Replies,
        };
        let room = Self::new(pool, now_ms);
        room.add(bytes).map(|()| room)
    }

    /// Gives its room back.
    pub fn clear(&self) {
        self.bytes.store(0, Relaxed);
    }

    fn join(self: &Arc<Self>, admitted: &mut Vec<Weak<Self>>) -> Result<()> {
        let is_current = |other: &Arc<Self>| other.since_ms + LONGEST_STAY_MS > self.since_ms;
        let is_other = |other: &Arc<Self>| !Arc::ptr_eq(other, self) && is_current(other);
        admitted.retain(|other| other.upgrade().is_some_and(|other| is_other(&other)));
        let others = admitted.iter().filter_map(Weak::upgrade);
        let in_pool = others.filter(|other| other.pool == self.pool);
        let (what, most_bytes) = match self.pool {
            Pool::Replies | Pool::StrangersReplies => ("replies", REPLY_POOL_BYTES),
            _ => ("requests", POOL_BYTES),
        };
        if in_pool
            .map(|other| other.bytes.load(Relaxed))
            .sum::<usize>()
            >= most_bytes
        {
            let detail = format!(
                "other large {what} of {most_bytes} bytes or more are in progress; nothing was done"
            );
            return Err(Error::new(Code::Busy, detail));
        }
        admitted.push(Arc::downgrade(self));
        Ok(())
    }
}
