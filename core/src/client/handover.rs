//! Passing a held lock to another process, as a string.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};

use super::claim::{Claim, Phase};
use super::{Guard, Lease, Locks, Mode, Names, Options};
use crate::limits::check_owner;
use crate::{Error, ErrorKind, Result};

/// The content of the string. Leases outlive deployments, so it must stay readable.
#[derive(Serialize, Deserialize)]
struct Handover {
    lease_ms: u64,
    capacity: u32,
    renew: bool,
    grants: Vec<Grant>,
}

#[derive(Serialize, Deserialize)]
struct Grant {
    name: String,
    owner: String,
    round: u32,
    fence: Option<u64>,
}

impl Handover {
    fn parse(lease: &str) -> Option<Self> {
        let json = URL_SAFE_NO_PAD.decode(lease.trim()).ok()?;
        serde_json::from_str(str::from_utf8(&json).ok()?).ok()
    }
}

impl Guard {
    /// Stops renewing without releasing, and gives a string for [`Locks::resume`].
    /// Whoever has the string and access to the store holds the lock.
    pub fn detach(self) -> String {
        let grant = |claim: &Arc<Claim>| {
            claim.disown();
            let state = claim.state();
            Grant {
                name: claim.name.clone(),
                owner: state.bid.owner.clone(),
                round: state.bid.round,
                fence: state.fence,
            }
        };
        let options = self.claims[0].options;
        let handover = Handover {
            lease_ms: options.lease_ms,
            capacity: options.mode.capacity(),
            renew: options.renew,
            grants: self.claims.iter().map(grant).collect(),
        };
        drop(self.withdraw("it was detached"));
        URL_SAFE_NO_PAD.encode(serde_json::to_string(&handover).unwrap_or_default())
    }
}

impl Locks {
    /// Takes over a lock from [`Guard::detach`], with a fresh lease of its original length.
    /// It fails with [`ErrorKind::Lost`] if the lock has run out. After any other error the
    /// string can be tried again.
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
        let guard = self.read_handover(lease)?;
        let mut outcome = Ok(());
        for claim in guard.claims.iter() {
            let lease_ms = claim.options.lease_ms;
            match self.resending(|_| claim.confirm(lease_ms)).await {
                Ok(valid_until_ms) => claim.enter(Phase::Held { valid_until_ms }),
                Err(loss) if loss.kind() == ErrorKind::Lost => outcome = Err(loss),
                Err(error) => return Err(error),
            }
            self.roster.join(claim);
        }
        outcome = outcome.and(guard.check());
        // Only now does dropping the guard release anything: all of it, or what is left of it.
        for claim in guard.claims.iter() {
            let is_held = claim.valid_until_ms().is_ok();
            claim.state().is_at_store = is_held;
        }
        outcome?;
        guard.keep_renewed();
        Ok(guard)
    }

    fn read_handover(&self, lease: &str) -> Result<Guard> {
        let malformed = || Error::invalid("the lease is not a whole string from detach");
        let handover = Handover::parse(lease).ok_or_else(malformed)?;
        let options = Options {
            lease_ms: handover.lease_ms,
            renew: handover.renew,
            mode: Mode::from_capacity(handover.capacity),
            ..Options::new()
        };
        options.check(self.store.capabilities())?;
        let names: Vec<&str> = handover.grants.iter().map(|grant| &*grant.name).collect();
        if !Names::from(&names[..]).checked()?.iter().eq(names) {
            return Err(malformed());
        }
        let claim = |grant: Grant| {
            check_owner(&grant.owner)?;
            let claim = Claim::new(self, grant.name, options, u64::MAX);
            let mut state = claim.state();
            state.bid.owner = grant.owner;
            state.bid.round = grant.round;
            state.fence = grant.fence;
            drop(state);
            Ok(claim)
        };
        let claims = handover.grants.into_iter().map(claim);
        let claims = claims.collect::<Result<_>>()?;
        Ok(Guard(Lease { claims }))
    }
}
