//! When a follower that waits looks at the feed again.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fencepost::Runtime;

const FIRST_PAUSE_MS: u64 = 20;
const LONGEST_PAUSE_MS: u64 = 250;
/// Between the looks of any two followers. A crowd then waits longer, and costs the database no more.
const TURN_MS: u64 = 5;

/// The time of the next free turn. It counts no followers, so one that the host kills leaks nothing.
#[derive(Default)]
pub struct Turns(AtomicU64);

impl Turns {
    /// The time of a turn from `now_ms` to `last_ms`, if one is free.
    fn take(&self, now_ms: u64, last_ms: u64) -> Option<u64> {
        let take = |free_ms: u64| (free_ms <= last_ms).then(|| free_ms.max(now_ms) + TURN_MS);
        Some(
            self.0
                .fetch_update(Relaxed, Relaxed, take)
                .ok()?
                .max(now_ms),
        )
    }
}

/// One follower's wait, after its first look.
pub struct Pacing<'a> {
    runtime: &'a dyn Runtime,
    turns: &'a Turns,
    deadline_ms: u64,
    pause_ms: u64,
    looks_left: u32,
    /// A look that finds expiries records them, and may have to wait for their locks.
    spare_calls: u32,
}

impl<'a> Pacing<'a> {
    /// Each look spends one call of `call_budget`.
    pub fn new(runtime: &'a dyn Runtime, turns: &'a Turns, wait_ms: u64, call_budget: u32) -> Self {
        let spare_calls = call_budget / 3;
        Self {
            runtime,
            turns,
            deadline_ms: runtime.now_ms() + wait_ms,
            pause_ms: FIRST_PAUSE_MS,
            looks_left: (call_budget - spare_calls).saturating_sub(1),
            spare_calls,
        }
    }

    pub fn calls_left(&self) -> u32 {
        self.looks_left + self.spare_calls
    }

    /// Sleeps until it is time to look, or gives false once the wait is over.
    pub async fn next_look(&mut self) -> bool {
        let left_ms = self.deadline_ms.saturating_sub(self.runtime.now_ms());
        if left_ms == 0 || self.looks_left == 0 {
            return false;
        }
        // A small budget is spread over the whole wait.
        let share_ms = left_ms / u64::from(self.looks_left);
        self.runtime
            .sleep(self.pause_ms.max(share_ms).min(left_ms))
            .await;
        self.pause_ms = (self.pause_ms * 3 / 2).min(LONGEST_PAUSE_MS);
        self.looks_left -= 1;

        let now_ms = self.runtime.now_ms();
        let turn_ms = self.turns.take(now_ms, self.deadline_ms.max(now_ms));
        let until_ms = turn_ms.unwrap_or(self.deadline_ms);
        if until_ms > now_ms {
            self.runtime.sleep(until_ms - now_ms).await;
        }
        turn_ms.is_some()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use fencepost::platform::BoxFuture;
    use futures_util::future::join_all;
    use tokio::time::{Instant, sleep};

    use super::*;

    /// Tokio's paused clock.
    struct Virtual(Instant);

    impl Runtime for Virtual {
        fn now_ms(&self) -> u64 {
            self.0.elapsed().as_millis() as u64
        }

        fn sleep(&self, ms: u64) -> BoxFuture<'static, ()> {
            Box::pin(sleep(Duration::from_millis(ms)))
        }

        fn random(&self) -> u64 {
            unimplemented!()
        }

        fn spawn(&self, _: BoxFuture<'static, ()>) {
            unimplemented!()
        }
    }

    /// For each follower of a feed that stays empty: when it looked again, and when it gave up.
    async fn follow(followers: usize, wait_ms: u64, budget: u32) -> Vec<(Vec<u64>, u64)> {
        let (clock, turns) = (Virtual(Instant::now()), Turns::default());
        let follower = async |_| {
            let (mut pacing, mut looks) = (Pacing::new(&clock, &turns, wait_ms, budget), vec![]);
            while pacing.next_look().await {
                looks.push(clock.now_ms());
                assert_eq!(1 + looks.len() as u32 + pacing.calls_left(), budget);
            }
            (looks, clock.now_ms())
        };
        join_all((0..followers).map(follower)).await
    }

    #[tokio::test(start_paused = true)]
    async fn the_pause_grows_to_its_longest_and_the_last_look_is_at_the_deadline() {
        let looks = vec![20, 50, 95, 162, 262, 412, 637, 887, 1137, 1200];
        assert_eq!(follow(1, 1200, 6000).await, [(looks, 1200)]);
        assert_eq!(follow(1, 0, 6000).await, [(vec![], 0)]);
    }

    #[tokio::test(start_paused = true)]
    async fn the_free_plans_budget_lasts_the_whole_wait() {
        let (looks, ended_ms) = follow(1, 30_000, 30).await.remove(0);
        assert_eq!((looks.len(), ended_ms), (19, 30_000));
        assert!(looks.windows(2).all(|pair| pair[1] - pair[0] < 1600));
    }

    #[tokio::test(start_paused = true)]
    async fn a_crowd_takes_turns_and_each_is_answered_on_time() {
        let crowd = follow(500, 10_000, 6000).await;
        for (looks, ended_ms) in &crowd {
            assert!(
                looks.len() >= 3 && *ended_ms == 10_000,
                "{looks:?} {ended_ms}"
            );
        }
        let looks: usize = crowd.iter().map(|(looks, _)| looks.len()).sum();
        assert!(looks as u64 <= 10_000 / TURN_MS, "{looks}");
    }
}
