//! One question put to every node at once, and the count of their answers.

use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use crate::platform::{BoxFuture, MaybeSend};
use crate::store::Store;
use crate::{Error, Result, Runtime};

/// Once a majority has answered, a frozen node holds things up for no longer than this.
const STRAGGLER_MS: u64 = 50;

pub type Vote<T> = BoxFuture<'static, Result<T>>;

pub struct Election<T: MaybeSend + 'static> {
    runtime: Arc<dyn Runtime>,
    pending: FuturesUnordered<BoxFuture<'static, (usize, Result<T>)>>,
    is_yes: fn(&T) -> bool,
    /// By node. `None` has not answered yet.
    pub votes: Vec<Option<Result<T>>>,
}

impl<T: MaybeSend + 'static> Election<T> {
    pub fn call(
        nodes: &[Arc<dyn Store>],
        runtime: &Arc<dyn Runtime>,
        timeout_ms: u64,
        is_yes: fn(&T) -> bool,
        ask: &dyn Fn(Arc<dyn Store>) -> Vote<T>,
    ) -> Self {
        let pending = FuturesUnordered::<BoxFuture<_>>::new();
        for (index, node) in nodes.iter().enumerate() {
            let (runtime, vote) = (runtime.clone(), ask(node.clone()));
            pending.push(Box::pin(async move {
                let vote = runtime.timeout(timeout_ms, vote).await;
                (
                    index,
                    vote.unwrap_or_else(|| Err(Error::unanswered(timeout_ms))),
                )
            }));
        }
        Self {
            runtime: runtime.clone(),
            pending,
            is_yes,
            votes: nodes.iter().map(|_| None).collect(),
        }
    }

    pub fn quorum(&self) -> usize {
        self.votes.len() / 2 + 1
    }

    pub fn answers(&self) -> impl Iterator<Item = &T> {
        self.votes.iter().flatten().flatten()
    }

    pub fn is_won(&self) -> bool {
        self.answers().filter(|vote| (self.is_yes)(vote)).count() >= self.quorum()
    }

    /// Whether so many said no that the others are no majority.
    pub fn is_lost(&self) -> bool {
        let noes = self.answers().filter(|vote| !(self.is_yes)(vote)).count();
        self.votes.len() - noes < self.quorum()
    }

    pub async fn count_until(&mut self, is_enough: fn(&Self) -> bool) {
        while !is_enough(self)
            && let Some((node, vote)) = self.pending.next().await
        {
            self.votes[node] = Some(vote);
        }
    }

    /// Counts until a majority has answered, and then briefly for `is_enough`.
    pub async fn hear_majority(&mut self, is_enough: fn(&Self) -> bool) -> Result<()> {
        let is_heard = |this: &Self| this.answers().count() >= this.quorum();
        self.count_until(is_heard).await;
        if !is_heard(self) {
            return Err(self.no_majority());
        }
        let runtime = self.runtime.clone();
        runtime
            .timeout(STRAGGLER_MS, self.count_until(is_enough))
            .await;
        Ok(())
    }

    pub fn no_majority(&self) -> Error {
        let errors = self.votes.iter().flatten().filter_map(|v| v.as_ref().err());
        let (failed, nodes) = (errors.clone().count(), self.votes.len());
        // If any node may be back in a moment, the whole is worth asking again.
        match errors.max_by_key(|error| error.is_transient()) {
            Some(error) => error
                .clone()
                .reworded(|cause| format!("{failed} of {nodes} nodes failed: {cause}")),
            None => Error::outage("the nodes gave no majority"),
        }
    }
}

/// Slow nodes still get the request, so that the lock survives the loss of a fast one.
impl<T: MaybeSend + 'static> Drop for Election<T> {
    fn drop(&mut self) {
        if !self.pending.is_empty() {
            let stragglers = std::mem::take(&mut self.pending);
            self.runtime
                .spawn(Box::pin(stragglers.for_each(async |_| {})));
        }
    }
}
