//! The waiters of this process, each of which listens for wake-ups at an address.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use futures_util::stream;

use super::Wakeup;
use crate::Notify;
use crate::platform::{BoxStream, lock};
use crate::sorted_map::SortedMap;

/// Wake-ups are hints, so a listener that lags this far behind loses the oldest.
const MOST_UNREAD: usize = 256;

#[derive(Default)]
pub struct Listeners(Mutex<State>);

#[derive(Default)]
struct State {
    /// By address, and then in order of arrival.
    unread: SortedMap<(String, u64), Arc<Unread>>,
    last_number: u64,
}

#[derive(Default)]
struct Unread {
    wakeups: Mutex<VecDeque<Wakeup>>,
    notify: Notify,
}

impl Listeners {
    /// Collects the wake-ups for `address` from now until the listener is dropped.
    pub fn listen(self: &Arc<Self>, address: String) -> Listener {
        let mut state = lock(&self.0);
        state.last_number += 1;
        let key = (address, state.last_number);
        Listener {
            unread: (state.unread.get_or_insert(key.clone(), Arc::default())).clone(),
            listeners: self.clone(),
            key,
        }
    }

    pub fn wake(&self, address: &str, wakeup: Wakeup) {
        self.deliver(address, wakeup, |other, address| other == address);
    }

    /// Wakes every address that starts with `prefix`.
    pub fn wake_all(&self, prefix: &str, wakeup: Wakeup) {
        self.deliver(prefix, wakeup, |other, prefix| other.starts_with(prefix));
    }

    /// Whether anyone listens at an address that starts with `prefix`.
    pub fn has_any(&self, prefix: &str) -> bool {
        let state = lock(&self.0);
        let next = state.unread.iter_from(&(prefix.to_owned(), 0)).next();
        next.is_some_and(|((address, _), _)| address.starts_with(prefix))
    }

    fn deliver(&self, from: &str, wakeup: Wakeup, matches: fn(&str, &str) -> bool) {
        let state = lock(&self.0);
        let rest = state.unread.iter_from(&(from.to_owned(), 0));
        for (_, unread) in rest.take_while(|((address, _), _)| matches(address, from)) {
            let mut wakeups = lock(&unread.wakeups);
            if wakeups.len() == MOST_UNREAD {
                wakeups.pop_front();
            }
            wakeups.push_back(wakeup);
            drop(wakeups);
            unread.notify.notify_waiters();
        }
    }
}

pub struct Listener {
    listeners: Arc<Listeners>,
    key: (String, u64),
    unread: Arc<Unread>,
}

impl Listener {
    pub fn next(&self) -> impl Future<Output = Wakeup> {
        let Unread { wakeups, notify } = &*self.unread;
        notify.until(|| lock(wakeups).pop_front())
    }

    pub fn into_stream(self) -> BoxStream<'static, Wakeup> {
        Box::pin(stream::unfold(self, |listener| async {
            Some((listener.next().await, listener))
        }))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        lock(&self.listeners.0).unread.remove(&self.key);
    }
}
