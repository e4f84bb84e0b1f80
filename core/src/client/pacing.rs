//! When a waiter asks again. Every request costs money, and every late one leaves the lock idle.

use crate::Runtime;
use crate::queue::{EXPIRY_WATCHERS, OFFER_MS};
use crate::store::{Hint, Waking};

/// How often a waiter shows life when it expects to be woken.
const HEARTBEAT_MS: u64 = 1_000;
/// The first pause of a waiter near the head, for whom a lost push would stall the queue.
const EAGER_HEARTBEAT_MS: u64 = 250;
const FASTEST_POLL_MS: u64 = 5;
const SLOWEST_POLL_MS: u64 = 500;
/// Far back in a queue, a waiter pauses this long for each one ahead. So a crowd's polls do not
/// crowd out its holder.
const PAUSE_PER_PLACE_MS: u64 = 10;
/// With its jitter, it still leaves time to take up an offer.
const SLOWEST_HEARTBEAT_MS: u64 = OFFER_MS * 3 / 5;

pub struct Pacing<'a> {
    runtime: &'a dyn Runtime,
    waking: Waking,
    /// Short enough not to be overdue in a queue, and to find a grant before it runs out.
    longest_pause_ms: u64,
    /// The pause that its place in the queue calls for.
    crowd_pause_ms: u64,
    misses: u32,
    races: u32,
    /// When the waiter first saw the queue, and how many were ahead.
    joined: Option<(u64, u32)>,
    pub is_deaf: bool,
}

impl<'a> Pacing<'a> {
    pub fn new(runtime: &'a dyn Runtime, waking: Waking, lease_ms: u64) -> Self {
        Self {
            runtime,
            waking,
            longest_pause_ms: (lease_ms / 3).min(SLOWEST_HEARTBEAT_MS * 5 / 4),
            crowd_pause_ms: 0,
            misses: 0,
            races: 0,
            joined: None,
            is_deaf: false,
        }
    }

    /// For how long the store may hold the next reply back. The first comes at once, because the
    /// client's later requests wait for it.
    pub fn patience_ms(&self) -> u64 {
        match self.waking {
            Waking::LongPoll if self.misses > 0 => {
                (HEARTBEAT_MS.max(self.crowd_pause_ms)).min(self.longest_pause_ms)
            }
            _ => 0,
        }
    }

    /// How long to pause after a miss that took `took_ms`, of which `patience_ms` were allowed.
    pub fn after_miss(&mut self, hint: Hint, took_ms: u64, patience_ms: u64) -> u64 {
        let ahead = u64::from(hint.ahead.unwrap_or(0));
        self.crowd_pause_ms = (ahead * PAUSE_PER_PLACE_MS).min(SLOWEST_HEARTBEAT_MS);
        // Slow answers mean that the polls crowd out the holder, so they thin themselves out.
        let relief_ms = self.runtime.between(took_ms, 3 * took_ms);
        let pause_ms = match (self.waking, hint.ahead) {
            (Waking::LongPoll, _) => patience_ms.saturating_sub(took_ms),
            (Waking::Push, ahead) if !self.is_deaf => self.heartbeat_ms(ahead),
            (_, Some(0)) => self.third_of_expected_wait_ms(0),
            (_, Some(ahead)) => self.third_of_expected_wait_ms(ahead).max(relief_ms),
            (_, None) => self.backoff_ms(self.misses).max(relief_ms),
        };
        self.misses = self.misses.saturating_add(1);
        let watches_expiry = hint.ahead.is_none_or(|ahead| ahead < EXPIRY_WATCHERS);
        let expiry_ms = hint.expires_in_ms.filter(|_| watches_expiry);
        let expiry_ms = expiry_ms.map_or(u64::MAX, |ms| ms.saturating_add(1));
        pause_ms.min(expiry_ms).min(self.longest_pause_ms)
    }

    /// How long to hold back after hearing of a release. Each race lost spreads the herd wider.
    pub fn after_release(&mut self) -> u64 {
        let spread_ms = FASTEST_POLL_MS * ((1 << self.races) - 1);
        self.races = (self.races + 1).min(6);
        self.runtime.between(0, spread_ms)
    }

    /// A jittered pause that grows with `step`.
    pub fn backoff_ms(&self, step: u32) -> u64 {
        let most_ms = (0..step.min(10)).fold(2 * FASTEST_POLL_MS, |ms, _| ms * 8 / 5);
        let most_ms = most_ms.min(SLOWEST_POLL_MS);
        self.runtime.between(most_ms / 2, most_ms)
    }

    fn heartbeat_ms(&self, ahead: Option<u32>) -> u64 {
        let least_ms = match ahead {
            // The first miss is followed by the one after subscribing.
            Some(0 | 1) => EAGER_HEARTBEAT_MS << self.misses.saturating_sub(1).min(2),
            _ => HEARTBEAT_MS.max(self.crowd_pause_ms),
        };
        self.runtime.between(least_ms, least_ms * 5 / 4)
    }

    /// Judged by how fast the queue has moved. While it stands still, the pauses grow.
    fn third_of_expected_wait_ms(&mut self, ahead: u32) -> u64 {
        let now_ms = self.runtime.now_ms();
        let (joined_ms, ahead_then) = *self.joined.get_or_insert((now_ms, ahead));
        let places_moved = u64::from(ahead_then.saturating_sub(ahead));
        let ms_per_place = ((now_ms - joined_ms) / (places_moved + 1)).max(FASTEST_POLL_MS);
        let expected_ms = ms_per_place.saturating_mul(u64::from(ahead) + 1);
        (expected_ms / 3).clamp(FASTEST_POLL_MS, SLOWEST_POLL_MS.max(self.crowd_pause_ms))
    }
}
