use super::{LockTable, QueueStorage};
use crate::queue::Queue;
use crate::sorted_map::SortedMap;
use crate::{Result, runtime};

/// Locks that exclude within one process only: for tests, and for programs with one instance.
/// `Memory::new()` makes an empty one.
pub type Memory = LockTable<MemoryStorage>;

impl Memory {
    /// An empty store.
    pub fn new() -> Self {
        Self::with_storage(MemoryStorage::default(), runtime::system())
    }
}

impl Default for Memory {
    fn default() -> Self {
        Self::new()
    }
}

/// The storage of [`Memory`]. It keeps only names that are in use.
#[derive(Default)]
pub struct MemoryStorage {
    queues: SortedMap<String, Box<Queue>>,
    /// Shared by all names, so that a queue can be dropped as soon as it is empty.
    fence: u64,
    sweep_at_len: usize,
}

impl QueueStorage for MemoryStorage {
    fn open(&mut self, name: &str) -> Result<&mut Queue> {
        let queue = self.queues.get_or_insert(name.into(), Box::default());
        queue.fence = self.fence;
        Ok(queue)
    }

    fn save(&mut self, name: &str, changed: &[String], now_ms: u64) -> Result<()> {
        if let Some(queue) = self.queues.get_mut(name) {
            self.fence = queue.fence;
            // Within a process, no request is repeated or arrives late.
            changed.iter().for_each(|it| queue.forget_tombstone(it));
        }
        if self.queues.len() >= self.sweep_at_len {
            self.queues.retain(|queue| queue.last_due_ms() > now_ms);
            self.sweep_at_len = self.queues.len() * 2 + 16;
        }
        Ok(())
    }

    fn names_in_use(&self, now_ms: u64) -> Option<Vec<String>> {
        let in_use = self
            .queues
            .iter()
            .filter(|(_, queue)| queue.is_in_use(now_ms));
        Some(in_use.map(|(name, _)| name.clone()).collect())
    }
}
