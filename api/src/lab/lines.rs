//! A reply of lines that tasks write. The tasks end when its reader hangs up, so that a race that
//! was stopped does not slow down the next.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use fencepost::Runtime;
use fencepost::platform::BoxFuture;
use fencepost::runtime::first;
use futures_channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use futures_channel::oneshot;
use futures_util::{FutureExt, StreamExt, stream};

use crate::http::Sendable;

/// A Worker drops a body only when a write of it fails. So after this long with no line, the next
/// one starts with a space, which JSON ignores. That also shows the reader that we are alive.
const LONGEST_SILENCE_MS: u64 = 250;

pub struct Lines {
    runtime: Arc<dyn Runtime>,
    written: UnboundedReceiver<String>,
    missing: usize,
    /// Dropping one ends its task.
    tasks: Vec<oneshot::Sender<()>>,
}

impl Lines {
    /// A reply of `count` lines, which ends when the last of their senders is dropped.
    pub fn new(count: usize, runtime: Arc<dyn Runtime>) -> (UnboundedSender<String>, Self) {
        let (sender, written) = unbounded();
        let lines = Self {
            runtime,
            written,
            missing: count,
            tasks: Vec::new(),
        };
        (sender, lines)
    }

    /// Runs `task` for as long as the reply has a reader.
    pub fn spawn(&mut self, task: BoxFuture<'static, ()>) {
        let (keep, dropped) = oneshot::channel();
        self.tasks.push(keep);
        self.runtime.spawn(Box::pin(first(dropped.map(drop), task)));
    }

    async fn next(&mut self) -> Option<String> {
        loop {
            match (self
                .runtime
                .timeout(LONGEST_SILENCE_MS, self.written.next()))
            .await
            {
                Some(line) => {
                    self.missing = self.missing.saturating_sub(1);
                    return line;
                }
                None if self.missing > 0 => return Some(" ".into()),
                None => {}
            }
        }
    }
}

impl From<Lines> for Body {
    fn from(lines: Lines) -> Self {
        let texts = stream::unfold(lines, |mut lines| async {
            Some((Ok::<_, Infallible>(lines.next().await?), lines))
        });
        Self::from_stream(Sendable::new(Box::pin(texts)))
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use axum::body::to_bytes;
    use fencepost::runtime::system;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn spaces_fill_a_silence_before_a_line_but_never_follow_the_last() {
        let (sender, mut lines) = Lines::new(1, system());
        lines.spawn(Box::pin(async move {
            system().sleep(LONGEST_SILENCE_MS * 5 / 2).await;
            sender.unbounded_send("{}\n".into()).unwrap();
            system().sleep(LONGEST_SILENCE_MS * 5 / 2).await;
        }));
        assert_eq!(to_bytes(lines.into(), 100).await.unwrap(), "  {}\n");
    }

    #[tokio::test(start_paused = true)]
    async fn a_task_ends_when_the_body_is_dropped() {
        let ((_sender, mut lines), (alive, ended)) = (Lines::new(1, system()), unbounded::<()>());
        lines.spawn(Box::pin(async move {
            let _alive = alive;
            pending().await
        }));
        drop(Body::from(lines));
        assert_eq!(system().timeout(1000, ended.count()).await, Some(0));
    }
}
