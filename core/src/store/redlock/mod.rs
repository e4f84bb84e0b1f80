mod election;

use std::sync::Arc;

use self::election::{Ballot, Election, is_yes};
use super::{Attempt, Bid, Capabilities, Hint, Release, Renewal, SingleKey, Status, Store, Waking};
use crate::platform::BoxFuture;
use crate::queue::{LONG_TOMBSTONE_MS, Outcome, SHORT_TOMBSTONE_MS};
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
        let urls = || nodes.iter().map(Redis::address);
        if let Some(url) = urls().find(|&url| urls().filter(|&other| other == url).count() > 1) {
            return Err(Error::invalid(format!("the node {url} is given twice")));
        }
        let runtime = nodes.first().map(|node| node.runtime().clone());
        let store = |node| Arc::new(SingleKey::redlock_node(node)) as Arc<dyn Store>;
        let nodes = nodes.into_iter().map(store).collect();
        Self::over(nodes, runtime.unwrap_or_else(crate::runtime::system))
    }

    /// A lock over any stores that keep no queue.
    #[doc(hidden)]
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

    /// Puts questions about leases of `lease_ms` to every node.
    fn elect(&self, lease_ms: u64, ask: &dyn Fn(Arc<dyn Store>) -> Ballot) -> Election {
        let timeout_ms = (lease_ms / 2).clamp(SHORTEST_TIMEOUT_MS, LONGEST_TIMEOUT_MS);
        Election::call(&self.nodes, &self.runtime, timeout_ms, ask)
    }

    fn minority<'a>(&'a self, name: &'a str, bid: &'a Bid) -> Minority<'a> {
        Minority {
            redlock: self,
            name,
            bid,
            nodes: (0..self.nodes.len()).collect(),
        }
    }

    async fn run_for(&self, name: &str, bid: &Bid) -> Result<Attempt> {
        let mut election = self.elect(bid.lease_ms, &|node| {
            let (name, bid) = (name.to_owned(), of_this_round(bid));
            Box::pin(async move { vec![node.acquire(&name, &bid).await.map(Outcome::Attempt)] })
        });
        let mut minority = self.minority(name, bid);
        let heard = election.hear_majority(&|e| e.is_decided(0)).await;
        if election.is_won(0) {
            minority.nodes.clear();
            return Ok(Attempt::Granted {
                fence: None,
                valid_ms: bid.lease_ms,
            });
        }
        let clean_up_calls = minority.clean_up(&mut election).await;
        heard?;
        let expiries = election.answers(0).filter_map(|vote| match vote {
            Outcome::Attempt(Attempt::Wait(hint)) => hint.expires_in_ms,
            _ => None,
        });
        Ok(Attempt::Wait(Hint {
            expires_in_ms: expiries.min(),
            clean_up_calls,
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

fn renewal_of_round(renewal: &Renewal) -> Renewal {
    Renewal {
        owner: format!("{}.{}", renewal.owner, renewal.round),
        ..renewal.clone()
    }
}

fn release_on(node: Arc<dyn Store>, name: &str, bid: &Bid, release: Release) -> Ballot {
    let (name, bid) = (name.to_owned(), of_this_round(bid));
    Box::pin(async move { vec![node.release(&name, &bid, release).await.map(Outcome::Held)] })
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
    /// Gives the number of both.
    async fn clean_up(&mut self, election: &mut Election) -> u32 {
        let has_granted =
            |&node: &usize| matches!(election.vote(node, 0), Some(Ok(it)) if is_yes(it));
        let granted: Vec<usize> = self.nodes.iter().copied().filter(has_granted).collect();
        let mut releases = self.release(&granted, SHORT_TOMBSTONE_MS);
        releases.count_until(&|_| false).await;
        self.nodes.retain(|&node| match election.vote(node, 0) {
            Some(Ok(_)) => false,
            Some(Err(error)) => error.kind() == ErrorKind::OutcomeUnknown,
            None => true,
        });
        (granted.len() + self.nodes.len()) as u32
    }

    fn release(&self, nodes: &[usize], tombstone_ms: u64) -> Election {
        let Redlock {
            nodes: all,
            runtime,
        } = self.redlock;
        let nodes = Vec::from_iter(nodes.iter().map(|&node| all[node].clone()));
        let release = Release {
            tombstone_ms,
            ..Release::default()
        };
        let ask = |node| release_on(node, self.name, self.bid, release);
        Election::call(&nodes, runtime, LONGEST_TIMEOUT_MS, &ask)
    }
}

impl Drop for Minority<'_> {
    fn drop(&mut self) {
        // An election that is dropped goes on in the background.
        drop(self.release(&self.nodes, LONG_TOMBSTONE_MS));
    }
}

impl Store for Redlock {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            queue: false,
            waking: Waking::Poll,
            nodes: self.nodes.len() as u32,
        }
    }

    fn acquire<'a>(&'a self, name: &'a str, bid: &'a Bid) -> BoxFuture<'a, Result<Attempt>> {
        Box::pin(self.run_for(name, bid))
    }

    fn renew<'a>(&'a self, renewals: &'a [Renewal]) -> BoxFuture<'a, Vec<Result<bool>>> {
        let shortest_ms = renewals.iter().map(|it| it.lease_ms).min().unwrap_or(0);
        let of_nodes: Arc<[Renewal]> = renewals.iter().map(renewal_of_round).collect();
        let mut election = self.elect(shortest_ms, &|node| {
            let renewals = of_nodes.clone();
            Box::pin(async move {
                let replies = node.renew(&renewals).await.into_iter();
                replies.map(|held| held.map(Outcome::Held)).collect()
            })
        });
        Box::pin(async move {
            let is_settled = |e: &Election| (0..renewals.len()).all(|q| e.is_decided(q));
            election.count_until(&is_settled).await;
            (0..renewals.len()).map(|q| election.verdict(q)).collect()
        })
    }

    fn transfer<'a>(
        &'a self,
        grant: &'a Renewal,
        successor: &'a str,
    ) -> BoxFuture<'a, Result<bool>> {
        let heir = Bid {
            owner: successor.into(),
            round: grant.round,
            lease_ms: grant.lease_ms,
            ..Bid::default()
        };
        let mut election = self.elect(grant.lease_ms, &|node| {
            let (grant, successor) = (renewal_of_round(grant), of_this_round(&heir).owner);
            Box::pin(
                async move { vec![node.transfer(&grant, &successor).await.map(Outcome::Held)] },
            )
        });
        Box::pin(async move {
            election.count_until(&|e| e.is_decided(0)).await;
            let is_won = election.verdict(0)?;
            // A rival for the same lease may have left this one a minority.
            if !is_won {
                drop(self.minority(&grant.name, &heir));
            }
            Ok(is_won)
        })
    }

    fn release<'a>(
        &'a self,
        name: &'a str,
        bid: &'a Bid,
        release: Release,
    ) -> BoxFuture<'a, Result<bool>> {
        let mut election = self.elect(bid.lease_ms, &|node| release_on(node, name, bid, release));
        Box::pin(async move {
            election.hear_majority(&|_| false).await?;
            Ok(!election.is_lost(0))
        })
    }

    fn inspect<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Status>> {
        let mut election = self.elect(u64::MAX, &|node| {
            let name = name.to_owned();
            Box::pin(async move { vec![node.inspect(&name).await.map(Outcome::Status)] })
        });
        Box::pin(async move {
            election.hear_majority(&|e| e.is_decided(0)).await?;
            // Unless a majority is seen to be free, the lock cannot be had.
            let free = election.answers(0).filter(|it| !is_yes(it)).count();
            Ok(match election.answers(0).find(|it| is_yes(it)) {
                Some(Outcome::Status(held)) if free < election.quorum() => held.clone(),
                _ => Status::default(),
            })
        })
    }
}
