//! Lets a write go on to its end when its caller hangs up.

use std::pin::Pin;
use std::task::{Context, Poll};

use fencepost::platform::BoxFuture;
use tokio_util::task::TaskTracker;

/// A future that becomes a task if it is dropped unfinished. A task for every request would cost
/// each one more hand-over between threads.
pub struct ToTheEnd<'a, T: Send + 'static> {
    future: Option<BoxFuture<'static, T>>,
    tasks: &'a TaskTracker,
}

impl<'a, T: Send> ToTheEnd<'a, T> {
    pub fn new(future: BoxFuture<'static, T>, tasks: &'a TaskTracker) -> Self {
        let future = Some(future);
        Self { future, tasks }
    }
}

impl<T: Send> Future for ToTheEnd<'_, T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<T> {
        // Taken out, so that one that panics is not run again.
        let mut future = self.future.take().expect("it has not ended");
        let poll = future.as_mut().poll(context);
        self.future = poll.is_pending().then_some(future);
        poll
    }
}

impl<T: Send> Drop for ToTheEnd<'_, T> {
    fn drop(&mut self) {
        if let Some(future) = self.future.take() {
            self.tasks.spawn(future);
        }
    }
}
