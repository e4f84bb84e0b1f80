mod election;

use std::sync::Arc;

use futures_util::future::join_all;

use self::election::{Election, Vote};
use super::{Attempt, Bid, Capabilities, Hint, SingleKey, Status, Store, Waking};
use crate::platform::{BoxFuture, MaybeSend};
use crate::queue::{LONG_TOMBSTONE_MS, SHORT_TOMBSTONE_MS};
use crate::redis::Redis;
use crate::{Error, ErrorKind, Result, Runtime};

const FEWEST_NODES: usize = 3;
const SHORTEST_TIMEOUT_MS: u64 = 50;
const LONGEST_TIMEOUT_MS: u64 = 4_000;

/// A lock held on a majority of independent nodes, so that a minority may be down.
/// It has no queue and no fence: the nodes' counters say nothing about each other.
#[derive(Clone)]
pub struct Redlock {
    nodes: Arc<[Arc<dyn Store>]>,
    runtime: Arc<dyn Runtime>,
}

impl Redlock {
    /// A lock over three or more separate databases. Replicas of one database do not count.
    pub fn new(nodes: Vec<Redis>) -> Result<Self> {
        let urls = || nodes.iter().map(Redis::url);
        if let Some(url) = urls().find(|&url| urls().filter(|&other| other == url).count() > 1) {
            return Err(Error::invalid(format!("the node {url} is given twice")));
        }
        let runtime = nodes.first().map(|node| node.runtime().clone());
        let store = |node| Arc::new(SingleKey::redlock_node(node)) as Arc<dyn Store>;
        let nodes = nodes.into_iter().map(store).collect();
        Self::over(nodes, runtime.unwrap_or_else(crate::runtime::system))
    }

    /// A lock over any stores that keep no queue.
    pub fn over(nodes: Vec<Arc<dyn Store>>, runtime: Arc<dyn Runtime>) -> Result<Self> {
        let count = nodes.len();
        if count < FEWEST_NODES {
            return Err(Error::invalid(format!(
                "Redlock needs at least {FEWEST_NODES} nodes, not {count}"
            )));
        }
        if nodes.iter().any(|node| node.capabilities().queue) {
            return Err(Error::invalid("a node of Redlock must not keep a queue"));
        }
        let nodes = nodes.into();
        Ok(Self { nodes, runtime })
    }

    /// Puts a question about `bid` to every node.
    fn elect<T: MaybeSend>(
        &self,
        name: &str,
        bid: &Bid,
        is_yes: fn(&T) -> bool,
        ask: impl Fn(Arc<dyn Store>, String, Bid) -> Vote<T>,
    ) -> Election<T> {
        let timeout_ms = (bid.lease_ms / 2).clamp(SHORTEST_TIMEOUT_MS, LONGEST_TIMEOUT_MS);
        let ask = |node| ask(node, name.into(), of_this_round(bid));
        Election::call(&self.nodes, &self.runtime, timeout_ms, is_yes, &ask)
    }

    async fn run_for(&self, name: &str, bid: &Bid) -> Result<Attempt> {
        let is_granted = |vote: &Attempt| matches!(vote, Attempt::Granted { .. });
        let mut election = self.elect(name, bid, is_granted, |node, name, bid| {
            Box::pin(async move { node.acquire(&name, &bid).await })
        });
        let mut minority = Minority {
            redlock: self,
            name,
            bid,
            nodes: (0..self.nodes.len()).collect(),
        };
        let heard = election.hear_majority(|e| e.is_won() || e.is_lost()).await;
        if election.is_won() {
            minority.nodes.clear();
            return Ok(Attempt::Granted {
                fence: None,
                valid_ms: bid.lease_ms,
            });
        }
        minority.clean_up(&election.votes).await;
        heard?;
        let expiries = election.answers().filter_map(|vote| match vote {
            Attempt::Wait(hint) => hint.expires_in_ms,
            Attempt::Granted { .. } => None,
        });
        Ok(Attempt::Wait(Hint {
            expires_in_ms: expiries.min(),
            ..Hint::default()
        }))
    }
}

/// Each round is an owner of its own, so that cleaning up after one cannot undo the next.
fn of_this_round(bid: &Bid) -> Bid {
    Bid {
        owner: format!("{}.{}", bid.owner, bid.round),
        ..bid.clone()
    }
}

/// The nodes that may hold a key for a round that was not won. Dropping it releases them.
struct Minority<'a> {
    redlock: &'a Redlock,
    name: &'a str,
    bid: &'a Bid,
    nodes: Vec<usize>,
}

impl Minority<'_> {
    /// Waits for the nodes that said yes, and leaves the silent ones to the background.
    async fn clean_up(&mut self, votes: &[Option<Result<Attempt>>]) {
        let granted = |&node: &usize| matches!(votes[node], Some(Ok(Attempt::Granted { .. })));
        let granted: Vec<usize> = self.nodes.iter().copied().filter(granted).collect();
        self.release(&granted, SHORT_TOMBSTONE_MS).await;
        self.nodes.retain(|&node| match &votes[node] {
            Some(Ok(_)) => false,
            Some(Err(error)) => error.kind() == ErrorKind::OutcomeUnknown,
            None => true,
        });
    }

    fn release(&self, nodes: &[usize], tombstone_ms: u64) -> BoxFuture<'static, ()> {
        let releases = nodes.iter().map(|&node| {
            let (node, runtime) = (
                self.redlock.nodes[node].clone(),
                self.redlock.runtime.clone(),
            );
            let (name, bid) = (self.name.to_owned(), of_this_round(self.bid));
            async move {
                let release = node.release(&name, &bid, tombstone_ms);
                runtime.timeout(LONGEST_TIMEOUT_MS, release).await;
            }
        });
        let all = join_all(releases);
        Box::pin(async { drop(all.await) })
    }
}

impl Drop for Minority<'_> {
    fn drop(&mut self) {
        if !self.nodes.is_empty() {
            let releases = self.release(&self.nodes, LONG_TOMBSTONE_MS);
            self.redlock.runtime.spawn(releases);
        }
    }
}

impl Store for Redlock {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            queue: false,
            waking: Waking::Poll,
        }
    }

    fn acquire<'a>(&'a self, name: &'a str, bid: &'a Bid) -> BoxFuture<'a, Result<Attempt>> {
        Box::pin(self.run_for(name, bid))
    }

    fn renew<'a>(
        &'a self,
        name: &'a str,
        bid: &'a Bid,
        _fence: Option<u64>,
    ) -> BoxFuture<'a, Result<bool>> {
        let mut election = self.elect(name, bid, bool::clone, |node, name, bid| {
            Box::pin(async move { node.renew(&name, &bid, None).await })
        });
        Box::pin(async move {
            election.count_until(|e| e.is_won() || e.is_lost()).await;
            match (election.is_won(), election.is_lost()) {
                (false, false) => Err(election.no_majority()),
                (is_won, _) => Ok(is_won),
            }
        })
    }

    fn release<'a>(
        &'a self,
        name: &'a str,
        bid: &'a Bid,
        tombstone_ms: u64,
    ) -> BoxFuture<'a, Result<bool>> {
        let mut election = self.elect(name, bid, bool::clone, |node, name, bid| {
            Box::pin(async move { node.release(&name, &bid, tombstone_ms).await })
        });
        Box::pin(async move {
            election.hear_majority(|_| false).await?;
            Ok(!election.is_lost())
        })
    }

    fn inspect<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Status>> {
        let is_held = |status: &Status| !status.holders.is_empty();
        let ask = |node: Arc<dyn Store>| -> Vote<Status> {
            let name = name.to_owned();
            Box::pin(async move { node.inspect(&name).await })
        };
        let mut election = Election::call(
            &self.nodes,
            &self.runtime,
            LONGEST_TIMEOUT_MS,
            is_held,
            &ask,
        );
        Box::pin(async move {
            election
                .hear_majority(|e| e.is_won() || e.is_lost())
                .await?;
            // Unless a majority is seen to be free, the lock cannot be had.
            let free = election.answers().filter(|status| !is_held(status)).count();
            let held = election.answers().find(|status| is_held(status));
            let held = held.filter(|_| free < election.quorum());
            Ok(held.cloned().unwrap_or_default())
        })
    }
}
