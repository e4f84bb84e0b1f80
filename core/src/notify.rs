use std::future::poll_fn;
use std::sync::Mutex;
use std::task::{Context, Poll};

use crate::platform::{BoxFuture, lock};

/// Wakes tasks that wait for a condition on shared plain data.
///
/// Unlike a Rust waker, it may be used from another request of a Cloudflare Worker: there it
/// resolves a promise, which the host resumes in the waiter's own request. The waiter needs a
/// timer of its own meanwhile, or the host cancels it as hung.
#[derive(Default)]
pub struct Notify {
    waiters: Mutex<Waiters>,
}

#[derive(Default)]
struct Waiters {
    last_id: u64,
    senders: Vec<(u64, oneshot::Sender)>,
}

impl Notify {
    /// Makes every waiter check its condition again.
    pub fn notify_waiters(&self) {
        let senders = std::mem::take(&mut lock(&self.waiters).senders);
        drop(senders);
    }

    /// Waits until `check` gives a value. It is called at each poll, and so after each notification.
    pub fn until<T>(&self, mut check: impl FnMut() -> Option<T>) -> impl Future<Output = T> {
        let mut registration = Registration {
            notify: self,
            id: 0,
            notified: None,
        };
        poll_fn(move |context| {
            loop {
                if let Some(value) = check() {
                    return Poll::Ready(value);
                }
                // After a new registration, another thread may have notified since the check.
                if registration.stands(context) {
                    return Poll::Pending;
                }
            }
        })
    }
}

struct Registration<'a> {
    notify: &'a Notify,
    id: u64,
    notified: Option<BoxFuture<'static, ()>>,
}

impl Registration<'_> {
    /// Whether it still waits for a notification. If not, it registers anew.
    fn stands(&mut self, context: &mut Context) -> bool {
        if let Some(notified) = &mut self.notified
            && notified.as_mut().poll(context).is_pending()
        {
            return true;
        }
        let (sender, notified) = oneshot::new();
        let mut waiters = lock(&self.notify.waiters);
        waiters.last_id += 1;
        (self.id, self.notified) = (waiters.last_id, Some(notified));
        waiters.senders.push((self.id, sender));
        false
    }
}

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        // Without its receiver, dropping the sender wakes nobody.
        if self.notified.take().is_some() {
            let mut waiters = lock(&self.notify.waiters);
            waiters.senders.retain(|(id, _)| *id != self.id);
        }
    }
}

/// A future that ends when its sender is dropped.
#[cfg(not(target_arch = "wasm32"))]
mod oneshot {
    use futures_util::FutureExt;

    pub type Sender = futures_channel::oneshot::Sender<()>;

    pub fn new() -> (Sender, super::BoxFuture<'static, ()>) {
        let (sender, receiver) = futures_channel::oneshot::channel();
        (sender, Box::pin(receiver.map(drop)))
    }
}

/// A future that ends when its sender is dropped.
#[cfg(target_arch = "wasm32")]
mod oneshot {
    use futures_util::FutureExt;
    use js_sys::{Function, Promise};
    use wasm_bindgen::JsValue;

    use crate::runtime::{Callback, CallbackId, is_request_scoped};

    pub enum Sender {
        Direct(CallbackId),
        Resolve(Function),
    }

    impl Drop for Sender {
        fn drop(&mut self) {
            match self {
                Self::Direct(id) => id.call(Ok(JsValue::UNDEFINED)),
                Self::Resolve(resolve) => drop(resolve.call0(&JsValue::UNDEFINED)),
            }
        }
    }

    pub fn new() -> (Sender, super::BoxFuture<'static, ()>) {
        let notified = Callback::new();
        let mut sender = None;
        if is_request_scoped() {
            let promise = Promise::new(&mut |resolve, _| sender = Some(Sender::Resolve(resolve)));
            notified.follow(&promise);
        }
        let sender = sender.unwrap_or_else(|| Sender::Direct(notified.id()));
        (sender, Box::pin(notified.map(drop)))
    }
}
