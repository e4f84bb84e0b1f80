//! Passing a held lock to another process, as a string.
//!
//! A resume moves each grant to an owner of its own making, so a string that is delivered twice
//! opens the lock only once. The first name moves alone, and whoever gets it gets all.

use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};

use super::claim::{Claim, Phase, surely_valid_until};
use super::guard::all;
use super::{Guard, Locks, Names, Options};
use crate::limits::check_owner;
use crate::platform::{BoxFuture, lock};
use crate::{Error, ErrorKind, Mode, Result, json};

const MOST_SUCCESSORS: usize = 1_000;

/// The content of the string. Leases outlive deployments, so every field's name is stored.
#[derive(Serialize, Deserialize)]
struct Handover {
    lease_ms: u64,
    capacity: u32,
    renew: bool,
    /// It counts afresh from the resume.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    max_hold_ms: Option<u64>,
    /// Format 1 has `grants`. Its clients resume without moving them, so they must not find these.
    #[serde(rename = "single_use", alias = "grants")]
    grants: Vec<DetachedGrant>,
}

#[derive(Serialize, Deserialize)]
struct DetachedGrant {
    name: String,
    owner: String,
    round: u32,
    fence: Option<u64>,
    /// The fence that the holder works under, if another of its names gave it a greater one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    used_fence: Option<u64>,
}

impl Handover {
    fn parse(lease: &str) -> Option<Self> {
        let bytes = URL_SAFE_NO_PAD.decode(lease.trim()).ok()?;
        json::read(str::from_utf8(&bytes).ok()?)
    }
}

/// The new owners of resumes that did not finish, by the old owner of their first name. The store
/// may have moved the grant, and then only that owner can finish the job.
#[derive(Default)]
pub struct Successors(Mutex<Vec<(String, String)>>);

/// One resume's use of a successor, which it gives back unless it comes to an end.
struct Succession<'a> {
    successors: &'a Successors,
    owner: String,
    successor: String,
    has_ended: bool,
}

impl<'a> Succession<'a> {
    fn begin(locks: &'a Locks, owner: String) -> Self {
        let successors = &locks.shared.successors;
        let mut unfinished = lock(&successors.0);
        let successor = match unfinished.iter().position(|(old, _)| *old == owner) {
            Some(place) => unfinished.remove(place).1,
            None => locks.runtime.unique_id(),
        };
        Self {
            successors,
            owner,
            successor,
            has_ended: false,
        }
    }
}

impl Drop for Succession<'_> {
    fn drop(&mut self) {
        if !self.has_ended {
            let mut unfinished = lock(&self.successors.0);
            if unfinished.len() == MOST_SUCCESSORS {
                unfinished.remove(0);
            }
            unfinished.push((self.owner.clone(), self.successor.clone()));
        }
    }
}

impl Claim {
    fn move_to<'a>(&'a self, successor: &'a str) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            self.count_call();
            let (grant, sent_ms) = (self.renewal(None), self.now_ms());
            if !self.locks.store.transfer(&grant, successor).await? {
                return Err(self.loss("it expired, was stolen, or has been resumed already"));
            }
            self.state().bid.owner = successor.into();
            let valid_until_ms = surely_valid_until(sent_ms, grant.lease_ms);
            self.enter(Phase::Held { valid_until_ms });
            Ok(())
        })
    }
}

fn move_each<'a>(claims: &'a [Arc<Claim>], successor: &'a str) -> impl Future<Output = Result<()>> {
    let moved = |claim: &'a Arc<Claim>| -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let locks = &claim.locks;
            let _permit = locks.shared.acquires.enter(&*locks.runtime, u64::MAX).await;
            locks.resending(|| claim.move_to(successor)).await?;
            locks.roster.join(claim);
            Ok(())
        })
    };
    all(claims.iter().map(moved).collect())
}

impl Guard {
    /// Stops renewing without releasing, and gives a string for [`Locks::resume`].
    /// The first to resume it holds the lock.
    pub fn detach(self) -> String {
        let grant = |claim: &Arc<Claim>| {
            let state = claim.state();
            DetachedGrant {
                name: claim.name.clone(),
                owner: state.bid.owner.clone(),
                round: state.bid.round,
                fence: state.fence,
                used_fence: state.used_fence,
            }
        };
        let options = self.claims[0].options;
        let handover = Handover {
            lease_ms: options.lease_ms,
            capacity: options.mode.capacity(),
            renew: options.renew,
            max_hold_ms: options.max_hold_ms,
            grants: self.claims.iter().map(grant).collect(),
        };
        self.abandon();
        URL_SAFE_NO_PAD.encode(json::write(&handover))
    }
}

impl Locks {
    /// Takes over a lock from [`Guard::detach`], with a fresh lease of its original length.
    /// It fails with [`ErrorKind::Lost`] if the lock has run out, or was resumed before. After any
    /// other error, this client can try the string again.
    ///
    /// ```
    /// # use fencepost::{Locks, Options, store::Memory};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> fencepost::Result<()> {
    /// # let locks = Locks::new(Memory::new());
    /// let lease = locks.acquire("export", Options::new()).await?.detach();
    /// // Later, and perhaps elsewhere:
    /// locks.resume(&lease).await?.release().await
    /// # }
    /// ```
    pub async fn resume(&self, lease: &str) -> Result<Guard> {
        // A worker that is shutting down must leave the string to another.
        self.roster.check_open()?;
        let guard = self.read_handover(lease)?;
        let owner = guard.claims[0].state().bid.owner.clone();
        let mut succession = Succession::begin(self, owner);
        let (first, rest) = guard.claims.split_at(1);
        let mut outcome = move_each(first, &succession.successor).await;
        let has_first = outcome.is_ok();
        if has_first {
            outcome = move_each(rest, &succession.successor).await;
        }
        if outcome
            .as_ref()
            .is_err_and(|it| it.kind() != ErrorKind::Lost)
        {
            return outcome.map(|()| guard);
        }
        succession.has_ended = true;
        // Only now does dropping the guard release anything: all of it, or what is left of it.
        // Without the first name, the rest may be a rival's.
        for claim in guard.claims.iter() {
            claim.state().is_at_store = has_first;
        }
        outcome.and_then(|()| guard.check())?;
        guard.start_renewing();
        Ok(guard)
    }

    fn read_handover(&self, lease: &str) -> Result<Guard> {
        let malformed = || Error::invalid("the lease is not a whole string from detach");
        let handover = Handover::parse(lease).ok_or_else(malformed)?;
        let options = Options {
            lease_ms: handover.lease_ms,
            renew: handover.renew,
            max_hold_ms: handover.max_hold_ms,
            mode: Mode::from_capacity(handover.capacity),
            ..Options::new()
        };
        options.check(self.store.capabilities())?;
        let given: Vec<&str> = handover.grants.iter().map(|grant| &*grant.name).collect();
        let names = Names::from(&given[..]).checked()?;
        if names != given {
            return Err(malformed());
        }
        let claims = Claim::for_each(self, names, options);
        for (claim, grant) in claims.iter().zip(handover.grants) {
            check_owner(&grant.owner)?;
            let mut state = claim.state();
            state.bid.owner = grant.owner;
            state.bid.round = grant.round;
            state.fence = grant.fence;
            state.used_fence = grant.used_fence;
        }
        Ok(Guard::new(claims))
    }
}
