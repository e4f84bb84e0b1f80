//! Bounds a client's calls in flight. A burst of thousands would otherwise open a socket each, and
//! hold up the renewals of the locks that it has already won.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use crate::platform::{BoxFuture, lock};
use crate::{Notify, Runtime};

const MOST_IN_FLIGHT: usize = 64;
/// If no call ends for this long, the store may hang, and each caller goes to find that out itself.
const STALL_MS: u64 = 2_000;

#[derive(Default)]
pub struct Throttle(Mutex<State>);

#[derive(Default)]
struct State {
    in_flight: usize,
    ended: u64,
    waiting: VecDeque<Arc<Turn>>,
}

#[derive(Default)]
struct Turn {
    /// Whether it has been counted in `in_flight`.
    has_come: AtomicBool,
    notify: Notify,
}

/// Counts as a call in flight until it is dropped.
pub struct Permit<'a>(&'a Throttle, Option<Arc<Turn>>);

impl Throttle {
    /// Waits for a turn, in order of arrival, but not past `until_ms`.
    pub fn enter<'a>(
        &'a self,
        runtime: &'a dyn Runtime,
        until_ms: u64,
    ) -> BoxFuture<'a, Option<Permit<'a>>> {
        Box::pin(async move {
            // A request that vanishes would never give its permit back.
            if runtime.is_request_scoped() {
                return None;
            }
            let turn = {
                let mut state = lock(&self.0);
                // Nobody waits while there is a free place.
                if state.in_flight < MOST_IN_FLIGHT {
                    state.in_flight += 1;
                    return Some(Permit(self, None));
                }
                let turn = Arc::<Turn>::default();
                state.waiting.push_back(turn.clone());
                turn
            };
            let permit = Permit(self, Some(turn.clone()));
            loop {
                let ended = lock(&self.0).admit();
                let patience_ms = until_ms.saturating_sub(runtime.now_ms()).min(STALL_MS);
                let come = (turn.notify).until(|| turn.has_come.load(Relaxed).then_some(()));
                let has_come = runtime.timeout(patience_ms, come).await.is_some();
                let mut state = lock(&self.0);
                if has_come || patience_ms < STALL_MS || state.ended == ended {
                    state.count(&turn);
                    drop(state);
                    return Some(permit);
                }
            }
        })
    }
}

impl State {
    /// Fills the free places, and tells how many calls have ended so far.
    fn admit(&mut self) -> u64 {
        while self.in_flight < MOST_IN_FLIGHT
            && let Some(turn) = self.waiting.pop_front()
        {
            self.count(&turn);
            turn.notify.notify_waiters();
        }
        self.ended
    }

    fn count(&mut self, turn: &Turn) {
        self.in_flight += usize::from(!turn.has_come.swap(true, Relaxed));
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.0.0);
        // A turn that was given up while it waited is then skipped.
        if let Some(turn) = &self.1 {
            state.count(turn);
        }
        state.in_flight -= 1;
        state.ended += 1;
        state.admit();
    }
}
