//! Lets the requests of one isolate share a call to a Durable Object.
//!
//! A call costs more than the write that it carries, and an object takes only about a thousand a
//! second. So while one is on its way, the next request waits a moment, and then makes one call for
//! all that have come since. A request that meets no other is sent at once.
//!
//! The others hold only plain data and a promise. If their caller is killed, their own time-outs end
//! their waits, as if the object had not answered.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};

use fencepost::{Notify, runtime};
use fencepost_service::SendError;
use serde_json::value::RawValue;

const MOST_MESSAGES: usize = 100;
/// A call that has been gathering for this long has lost the request that was to make it.
const LONGEST_GATHERING_MS: u64 = 1000;

pub type Messages = Vec<Box<RawValue>>;

/// The last call to each object, by its name.
#[derive(Default)]
pub struct SharedCalls(RefCell<BTreeMap<String, Weak<Call>>>);

#[derive(Default)]
struct Call {
    /// `None` once they are sent.
    messages: RefCell<Option<Messages>>,
    opened_ms: u64,
    replies: OnceCell<Result<Messages, SendError>>,
    ended: Notify,
}

/// Ends a call for all who share it, even if the request that makes it gives up first.
struct Ending<'a>(&'a Call);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        let abandoned = || Err(SendError::Unanswered("the call was abandoned".into()));
        self.0.messages.take();
        self.0.replies.get_or_init(abandoned);
        self.0.ended.notify_waiters();
    }
}

impl SharedCalls {
    /// Gives the reply to `message`. `send` is used if this request makes the call.
    pub async fn send(
        &self,
        name: &str,
        message: Box<RawValue>,
        send: impl AsyncFnOnce(Messages) -> Result<Messages, SendError>,
    ) -> Result<Box<RawValue>, SendError> {
        let runtime = runtime::system();
        let (last, now_ms) = (
            self.0.borrow().get(name).and_then(Weak::upgrade),
            runtime.now_ms(),
        );
        let is_busy = last.is_some();
        let (call, is_new) = match last.filter(|call| call.has_room(now_ms)) {
            Some(call) => (call, false),
            None => (self.open(name, now_ms), true),
        };
        let place = call.add(message);
        if is_new {
            let _ending = Ending(&call);
            if is_busy {
                runtime.sleep(0).await;
            }
            let replies = send(call.messages.take().unwrap_or_default()).await;
            drop(call.replies.set(replies));
        }
        let replies = call.ended.until(|| call.replies.get()).await;
        let reply = replies.as_ref().map_err(Clone::clone)?.get(place).cloned();
        reply.ok_or_else(|| SendError::Unanswered("the Durable Object left a reply out".into()))
    }

    fn open(&self, name: &str, opened_ms: u64) -> Rc<Call> {
        let call = Rc::new(Call {
            messages: Some(Vec::new()).into(),
            opened_ms,
            ..Call::default()
        });
        let mut calls = self.0.borrow_mut();
        calls.retain(|_, call| call.strong_count() > 0);
        calls.insert(name.into(), Rc::downgrade(&call));
        call
    }
}

impl Call {
    fn has_room(&self, now_ms: u64) -> bool {
        let count = self.messages.borrow().as_ref().map(Vec::len);
        count.is_some_and(|count| count < MOST_MESSAGES)
            && now_ms < self.opened_ms + LONGEST_GATHERING_MS
    }

    fn add(&self, message: Box<RawValue>) -> usize {
        let mut messages = self.messages.borrow_mut();
        let messages = messages.get_or_insert_default();
        messages.push(message);
        messages.len() - 1
    }
}
