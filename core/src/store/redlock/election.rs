//! Questions put to every node at once, and the count of their answers.

use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use crate::platform::BoxFuture;
use crate::queue::Outcome;
use crate::store::{Attempt, Store};
use crate::{Error, ErrorKind, Result, Runtime};

/// Once a majority has answered, a frozen node holds things up for no longer than this.
const STRAGGLER_MS: u64 = 50;

/// One node's answer to each question. If it has only one, that stands for all.
pub type Ballot = BoxFuture<'static, Vec<Result<Outcome>>>;

pub fn is_yes(vote: &Outcome) -> bool {
    match vote {
        Outcome::Attempt(attempt) => matches!(attempt, Attempt::Granted { .. }),
        Outcome::Held(held) => *held,
        Outcome::Status(status) => !status.holders.is_empty(),
    }
}

pub struct Election {
    runtime: Arc<dyn Runtime>,
    pending: FuturesUnordered<BoxFuture<'static, (usize, Vec<Result<Outcome>>)>>,
    /// By node, and empty until it answers.
    ballots: Vec<Vec<Result<Outcome>>>,
}

type IsEnough<'a> = &'a (dyn Fn(&Election) -> bool + Sync);

impl Election {
    pub fn call(
        nodes: &[Arc<dyn Store>],
        runtime: &Arc<dyn Runtime>,
        timeout_ms: u64,
        ask: &dyn Fn(Arc<dyn Store>) -> Ballot,
    ) -> Self {
        let pending = FuturesUnordered::<BoxFuture<_>>::new();
        for (index, node) in nodes.iter().enumerate() {
            let (runtime, ballot) = (runtime.clone(), ask(node.clone()));
            pending.push(Box::pin(async move {
                let ballot = runtime.timeout(timeout_ms, ballot).await;
                let silence = || vec![Err(Error::unanswered(timeout_ms))];
                (index, ballot.unwrap_or_else(silence))
            }));
        }
        Self {
            runtime: runtime.clone(),
            pending,
            ballots: nodes.iter().map(|_| Vec::new()).collect(),
        }
    }

    pub fn quorum(&self) -> usize {
        self.ballots.len() / 2 + 1
    }

    pub fn vote(&self, node: usize, question: usize) -> Option<&Result<Outcome>> {
        let ballot = &self.ballots[node];
        ballot.get(question).or(ballot.first())
    }

    fn votes(&self, question: usize) -> impl Iterator<Item = &Result<Outcome>> + Clone {
        (0..self.ballots.len()).filter_map(move |node| self.vote(node, question))
    }

    pub fn answers(&self, question: usize) -> impl Iterator<Item = &Outcome> {
        self.votes(question).flatten()
    }

    pub fn is_won(&self, question: usize) -> bool {
        self.answers(question).filter(|it| is_yes(it)).count() >= self.quorum()
    }

    /// Whether so many said no that the others are no majority.
    pub fn is_lost(&self, question: usize) -> bool {
        let noes = self.answers(question).filter(|it| !is_yes(it)).count();
        self.ballots.len() - noes < self.quorum()
    }

    pub fn is_decided(&self, question: usize) -> bool {
        self.is_won(question) || self.is_lost(question)
    }

    /// Whether the question was won, if it was decided.
    pub fn verdict(&self, question: usize) -> Result<bool> {
        let verdict = self.is_decided(question).then(|| self.is_won(question));
        verdict.ok_or_else(|| self.no_majority(question))
    }

    pub async fn count_until(&mut self, is_enough: IsEnough<'_>) {
        while !is_enough(self)
            && let Some((node, ballot)) = self.pending.next().await
        {
            self.ballots[node] = ballot;
        }
    }

    /// Counts until a majority has answered the first question, and then briefly for `is_enough`.
    pub async fn hear_majority(&mut self, is_enough: IsEnough<'_>) -> Result<()> {
        let is_heard = |this: &Self| this.answers(0).count() >= this.quorum();
        self.count_until(&is_heard).await;
        if !is_heard(self) {
            return Err(self.no_majority(0));
        }
        let runtime = self.runtime.clone();
        runtime
            .timeout(STRAGGLER_MS, self.count_until(is_enough))
            .await;
        Ok(())
    }

    fn no_majority(&self, question: usize) -> Error {
        let errors = self.votes(question).filter_map(|it| it.as_ref().err());
        let (failed, nodes) = (errors.clone().count(), self.ballots.len());
        // If any node may be back in a moment, the whole is worth asking again.
        let Some(error) = errors.max_by_key(|error| error.is_transient()) else {
            return Error::outage("the nodes gave no majority");
        };
        let message = format!("{failed} of {nodes} nodes failed: {error}");
        // The nodes that did answer have acted.
        if error.is_transient() && self.answers(question).next().is_some() {
            return Error::new(ErrorKind::OutcomeUnknown, message);
        }
        error.clone().reworded(|_| message)
    }
}

/// Slow nodes still get the request, so that the lock survives the loss of a fast one.
impl Drop for Election {
    fn drop(&mut self) {
        if !self.pending.is_empty() {
            let mut stragglers = std::mem::take(&mut self.pending);
            let heard = async move { while stragglers.next().await.is_some() {} };
            self.runtime.spawn(Box::pin(heard));
        }
    }
}
