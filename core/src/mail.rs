//! In-process delivery of wake-ups to whoever listens at an address.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};

use futures_util::{Stream, stream};

use crate::Bell;
use crate::platform::lock;

/// Wake-ups are hints, so a listener that lags this far behind loses the oldest.
const MOST_UNREAD: usize = 256;

pub struct Mail<T> {
    slots: Mutex<BTreeMap<String, Vec<Arc<Slot<T>>>>>,
}

struct Slot<T> {
    unread: Mutex<VecDeque<T>>,
    bell: Bell,
}

impl<T> Default for Mail<T> {
    fn default() -> Self {
        Self {
            slots: Mutex::default(),
        }
    }
}

impl<T: Clone> Mail<T> {
    /// Collects what is sent to `address` from now until the inbox is dropped.
    pub fn open(self: &Arc<Self>, address: &str) -> Inbox<T> {
        let slot = Arc::new(Slot {
            unread: Mutex::default(),
            bell: Bell::default(),
        });
        let mut slots = lock(&self.slots);
        slots.entry(address.into()).or_default().push(slot.clone());
        Inbox {
            mail: self.clone(),
            address: address.into(),
            slot,
        }
    }

    pub fn send(&self, address: &str, message: &T) {
        for slot in lock(&self.slots).get(address).into_iter().flatten() {
            let mut unread = lock(&slot.unread);
            if unread.len() == MOST_UNREAD {
                unread.pop_front();
            }
            unread.push_back(message.clone());
            drop(unread);
            slot.bell.ring();
        }
    }

    pub fn has_listeners(&self, address: &str) -> bool {
        lock(&self.slots).contains_key(address)
    }
}

pub struct Inbox<T> {
    mail: Arc<Mail<T>>,
    address: String,
    slot: Arc<Slot<T>>,
}

impl<T> Inbox<T> {
    pub async fn next(&self) -> T {
        let slot = &self.slot;
        slot.bell.until(|| lock(&slot.unread).pop_front()).await
    }

    pub fn into_stream(self) -> impl Stream<Item = T> {
        stream::unfold(self, |inbox| async { Some((inbox.next().await, inbox)) })
    }
}

impl<T> Drop for Inbox<T> {
    fn drop(&mut self) {
        let mut slots = lock(&self.mail.slots);
        if let Some(at_address) = slots.get_mut(&self.address) {
            at_address.retain(|slot| !Arc::ptr_eq(slot, &self.slot));
            if at_address.is_empty() {
                slots.remove(&self.address);
            }
        }
    }
}
