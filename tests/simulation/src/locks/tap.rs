//! Stands between a client and its store. It counts what passes, and checks that releases are final.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use fencepost::platform::{BoxFuture, BoxStream, lock};
use fencepost::queue::{LONG_TOMBSTONE_MS, SHORT_TOMBSTONE_MS};
use fencepost::store::{Attempt, Bid, Capabilities, Release, Renewal, Status, Store, Wakeup};
use fencepost::{Lease, Result};

use crate::world::World;
use crate::{Branch, Broken};

/// How long after it was sent a release is surely remembered, on a clock that runs fast.
const REMEMBERED_US: u64 = SHORT_TOMBSTONE_MS * 980;

pub struct Tap {
    world: Arc<World>,
    store: Arc<dyn Store>,
    /// The same store, over a link that has no faults.
    auditor: Arc<dyn Store>,
    fences_in_replies: Mutex<BTreeSet<u64>>,
}

impl Tap {
    pub fn new(store: Arc<dyn Store>, auditor: &Arc<dyn Store>, world: &Arc<World>) -> Self {
        Self {
            world: world.clone(),
            store,
            auditor: auditor.clone(),
            fences_in_replies: Mutex::default(),
        }
    }

    /// Whether the client learnt of this grant from no reply.
    pub fn was_pushed(&self, lease: &Lease) -> bool {
        let replied = lock(&self.fences_in_replies);
        lease.fence().is_some_and(|fence| !replied.contains(&fence))
    }

    fn note(&self, attempt: &Attempt) {
        if let Attempt::Granted { fence, .. } = attempt {
            lock(&self.fences_in_replies).extend(fence);
        }
    }

    /// A little later, releases the same owner again. That must find nothing, whichever of the
    /// owner's acquires and renewals have arrived meanwhile.
    fn audit_release(&self, name: &str, bid: &Bid, sent_us: u64) {
        let (world, auditor) = (self.world.clone(), self.auditor.clone());
        let (name, bid) = (name.to_owned(), bid.clone());
        let audit = async move {
            let longest_us = world.scenario.lease_ms * 1000;
            world.sleep_us(world.between(0..=longest_us)).await;
            let Ok(was_held) = auditor.release(&name, &bid, Release::default()).await else {
                return;
            };
            let was_undisturbed = world.trouble().of_servers_until_us < Some(sent_us);
            if was_undisturbed && world.now_us() < sent_us + REMEMBERED_US {
                world.reach(Branch::ReleaseAudited);
                if was_held {
                    let detail = format!("{} holds \"{name}\" again", bid.owner);
                    world.fail(Broken::HeldAfterRelease, detail);
                }
            }
        };
        drop(self.world.start(None, audit));
    }
}

impl Store for Tap {
    fn capabilities(&self) -> Capabilities {
        self.store.capabilities()
    }

    fn acquire<'a>(&'a self, name: &'a str, bid: &'a Bid) -> BoxFuture<'a, Result<Attempt>> {
        Box::pin(async move {
            self.store
                .acquire(name, bid)
                .await
                .inspect(|it| self.note(it))
        })
    }

    fn acquire_each<'a>(
        &'a self,
        name: &'a str,
        bids: &'a [Bid],
    ) -> BoxFuture<'a, Vec<Result<Attempt>>> {
        Box::pin(async move {
            let attempts = self.store.acquire_each(name, bids).await;
            attempts.iter().flatten().for_each(|it| self.note(it));
            self.world.reach(Branch::BidsSentTogether);
            attempts
        })
    }

    fn renew<'a>(&'a self, renewals: &'a [Renewal]) -> BoxFuture<'a, Vec<Result<bool>>> {
        Box::pin(async move {
            let replies = self.store.renew(renewals).await;
            for &is_held in replies.iter().flatten() {
                self.world.reach_if(is_held, Branch::Renewed);
                self.world.reach_if(!is_held, Branch::RenewalRefused);
            }
            replies
        })
    }

    fn transfer<'a>(
        &'a self,
        grant: &'a Renewal,
        successor: &'a str,
    ) -> BoxFuture<'a, Result<bool>> {
        self.store.transfer(grant, successor)
    }

    fn release<'a>(
        &'a self,
        name: &'a str,
        bid: &'a Bid,
        release: Release,
    ) -> BoxFuture<'a, Result<bool>> {
        Box::pin(async move {
            let (world, sent_us) = (&self.world, self.world.now_us());
            let is_in_doubt = release.tombstone_ms == LONG_TOMBSTONE_MS;
            world.reach_if(is_in_doubt, Branch::ReleasedInDoubt);
            let was_held = self.store.release(name, bid, release).await?;
            // An audit also moves the queue along, so some releases are left alone.
            if world.one_in(2) {
                self.audit_release(name, bid, sent_us);
            }
            Ok(was_held)
        })
    }

    fn inspect<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Status>> {
        self.store.inspect(name)
    }

    fn wakeups(&self, name: &str, owner: &str) -> Option<BoxStream<'static, Wakeup>> {
        self.store.wakeups(name, owner)
    }
}
