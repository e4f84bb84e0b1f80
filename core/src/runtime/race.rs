//! Waiting for the first of two futures. As `async fn`s these would be several times the code, at
//! each of their many uses.

use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;

use super::Runtime;
use crate::platform::BoxFuture;

/// The output of whichever future ends first. Ties go to `preferred`, which keeps runs repeatable.
pub fn first<A: Future, B: Future<Output = A::Output>>(preferred: A, other: B) -> First<A, B> {
    First { preferred, other }
}

pin_project! {
    #[must_use = "futures do nothing unless they are awaited"]
    pub struct First<A, B> {
        #[pin]
        preferred: A,
        #[pin]
        other: B,
    }
}

impl<A: Future, B: Future<Output = A::Output>> Future for First<A, B> {
    type Output = A::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<A::Output> {
        let this = self.project();
        match this.preferred.poll(context) {
            Poll::Pending => this.other.poll(context),
            ready => ready,
        }
    }
}

impl dyn Runtime + '_ {
    /// The future's output, or `None` if `ms` milliseconds pass first.
    pub fn timeout<F: Future>(&self, ms: u64, future: F) -> Timeout<'_, F> {
        let timer = LazyTimer {
            runtime: self,
            ms,
            sleep: None,
        };
        Timeout { future, timer }
    }
}

pin_project! {
    #[must_use = "futures do nothing unless they are awaited"]
    pub struct Timeout<'a, F> {
        #[pin]
        future: F,
        timer: LazyTimer<'a>,
    }
}

impl<F: Future> Future for Timeout<'_, F> {
    type Output = Option<F::Output>;

    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<Self::Output> {
        let this = self.project();
        match this.future.poll(context) {
            Poll::Pending => this.timer.poll(context).map(|()| None),
            Poll::Ready(output) => Poll::Ready(Some(output)),
        }
    }
}

/// Set at its first poll, so a future that is ready at once needs no timer.
struct LazyTimer<'a> {
    runtime: &'a dyn Runtime,
    ms: u64,
    sleep: Option<BoxFuture<'static, ()>>,
}

impl LazyTimer<'_> {
    fn poll(&mut self, context: &mut Context) -> Poll<()> {
        let sleep = self
            .sleep
            .get_or_insert_with(|| self.runtime.sleep(self.ms));
        sleep.as_mut().poll(context)
    }
}
