//! Row locks and advisory locks, with time-outs and deadlock detection.

use std::sync::{Arc, Mutex};

use fencepost::Notify;
use fencepost::platform::lock;
use fencepost::sql::{SqlError, SqlErrorKind, Value};

use crate::Branch;
use crate::world::Process;

#[derive(Clone, PartialEq)]
pub enum Lock {
    Row { name: Value, is_shared: bool },
    Named(Value),
}

impl Lock {
    fn excludes(&self, other: &Self) -> bool {
        match (self, other) {
            (
                Self::Row { name, is_shared },
                Self::Row {
                    name: other_name,
                    is_shared: also,
                },
            ) => name == other_name && !(*is_shared && *also),
            _ => self == other,
        }
    }
}

/// A session is known by its process on the server.
#[derive(Clone)]
struct Claim {
    session: Arc<Process>,
    lock: Lock,
}

impl Claim {
    fn is_of(&self, session: &Arc<Process>) -> bool {
        Arc::ptr_eq(&self.session, session)
    }
}

#[derive(Default)]
pub struct LockTable {
    claims: Mutex<Claims>,
    releases: Notify,
}

#[derive(Default)]
struct Claims {
    held: Vec<Claim>,
    awaited: Vec<Claim>,
}

impl LockTable {
    pub async fn take(
        &self,
        session: &Arc<Process>,
        wanted: Lock,
        wait_ms: u64,
    ) -> Result<(), SqlError> {
        let (world, runtime) = (&session.host.world, session.runtime());
        let claim = Claim {
            session: session.clone(),
            lock: wanted,
        };
        if let Some(outcome) = lock(&self.claims).attempt(&claim) {
            return outcome;
        }
        world.reach(Branch::SessionLockAwaited);
        lock(&self.claims).awaited.push(claim.clone());
        let settled = self.releases.until(|| lock(&self.claims).attempt(&claim));
        let outcome = runtime.timeout(wait_ms, settled).await;
        lock(&self.claims).awaited.retain(|it| !it.is_of(session));
        world.reach_if(outcome.is_none(), Branch::SessionLockTimedOut);
        outcome.unwrap_or_else(|| Err(SqlError::new(SqlErrorKind::LockTimeout, "lock timeout")))
    }

    pub fn is_free(&self, session: &Arc<Process>, wanted: Lock) -> bool {
        let claim = Claim {
            session: session.clone(),
            lock: wanted,
        };
        let is_free = lock(&self.claims).in_the_way(&claim).next().is_none();
        (session.host.world).reach_if(!is_free, Branch::LockedRowSkipped);
        is_free
    }

    /// Frees those of the session's locks that `is_meant` picks. False if there were none.
    pub fn release(&self, session: &Arc<Process>, is_meant: impl Fn(&Lock) -> bool) -> bool {
        let is_freed = |it: &mut Claim| it.is_of(session) && is_meant(&it.lock);
        let freed = lock(&self.claims).held.extract_if(.., is_freed).count();
        self.releases.notify_waiters();
        freed > 0
    }
}

impl Claims {
    fn attempt(&mut self, claim: &Claim) -> Option<Result<(), SqlError>> {
        if self.in_the_way(claim).next().is_none() {
            self.held.push(claim.clone());
            return Some(Ok(()));
        }
        let deadlock = || Err(SqlError::new(SqlErrorKind::Deadlock, "deadlock detected"));
        let hops = self.awaited.len();
        self.waits_for(claim, &claim.session, hops).then(deadlock)
    }

    fn in_the_way<'a>(&'a self, claim: &'a Claim) -> impl Iterator<Item = &'a Claim> {
        self.held.iter().filter(|held| {
            held.session.is_alive()
                && !held.is_of(&claim.session)
                && held.lock.excludes(&claim.lock)
        })
    }

    /// Whether `claim` waits for `session`, through at most `hops` other waiters.
    fn waits_for(&self, claim: &Claim, session: &Arc<Process>, hops: usize) -> bool {
        self.in_the_way(claim).any(|held| {
            let mut its_waits = self.awaited.iter().filter(|it| it.is_of(&held.session));
            held.is_of(session)
                || (hops > 0 && its_waits.any(|next| self.waits_for(next, session, hops - 1)))
        })
    }
}
