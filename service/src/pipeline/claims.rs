//! Which of a command's keys to keep others away from.
//!
//! Each claim costs requests, and the commit guards every key anyway. So a command with many keys
//! claims one, and adds those on which its commit then loses. That is how a hold of several lines
//! gets its turn during a flash sale on one of them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use fencepost::platform::lock;

use super::Job;
use crate::Service;
use crate::workload::Key;

/// Each claim can add a call between batchers, and Cloudflare limits how deep calls nest.
const MOST_CLAIMS: usize = 8;
const HOT_MS: u64 = 10_000;
const MOST_HOT_KEYS: usize = 1000;

/// The keys on which commits have lately lost. Later commands claim them from the start.
#[derive(Default)]
pub struct HotKeys {
    until_ms: Mutex<BTreeMap<String, u64>>,
}

impl HotKeys {
    fn contains(&self, name: &str, now_ms: u64) -> bool {
        let until_ms = lock(&self.until_ms).get(name).copied();
        until_ms.is_some_and(|until_ms| now_ms < until_ms)
    }

    fn add(&self, name: String, now_ms: u64) {
        let mut keys = lock(&self.until_ms);
        keys.retain(|_, until_ms| now_ms < *until_ms);
        if keys.len() < MOST_HOT_KEYS {
            keys.insert(name, now_ms + HOT_MS);
        }
    }
}

impl Service {
    pub(super) fn first_claims(&self, keys: Vec<Key>) -> BTreeSet<Key> {
        if keys.len() <= self.settings.strategy.keys_claimed_outright() {
            return BTreeSet::from_iter(keys);
        }
        let now_ms = self.now_ms();
        let is_hot = |key: &&Key| self.hot_keys.contains(&key.of(&self.tenant), now_ms);
        let hot = keys.iter().filter(is_hot).take(MOST_CLAIMS);
        let mut claims = BTreeSet::from_iter(hot.cloned());
        if claims.is_empty() {
            claims.extend(keys.into_iter().next());
        }
        claims
    }

    pub(super) fn claim_more(&self, job: &mut Job, contested: Vec<Key>) {
        let room = MOST_CLAIMS.saturating_sub(job.claims.len());
        for key in contested.into_iter().take(room) {
            self.hot_keys.add(key.of(&self.tenant), self.now_ms());
            job.claims.insert(key);
        }
    }
}
