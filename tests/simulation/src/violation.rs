use std::fmt;

/// The ways in which a run can fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Broken {
    /// More leases were live than their modes allow, with no data lost and no steal.
    TwoHolders,
    /// A grant's fence was not above those before it.
    FenceFell,
    /// An owner held the lock after the store had acknowledged its release.
    HeldAfterRelease,
    /// A total differs from its ledger.
    LostUpdate,
    /// Stock was oversold, a slot double-booked, or an account overdrawn.
    Oversold,
    /// An acknowledged write is missing, one was applied twice, a refused one was applied, or a
    /// transaction was applied in part.
    NotExactlyOnce,
    /// An answer or a refusal that the database never bore out.
    FalseAnswer,
    /// The feed lacks an event, repeats one or has one out of order, or its copy is not the state.
    FeedAstray,
    /// A caller got the database's deadlock error.
    Deadlock,
    /// With no fault injected, a call failed, a lease was lost or a locked commit was refused.
    NeedlessFailure,
    /// After the faults had stopped, work did not end, or a lock could not be had in time.
    Stuck,
    Panic,
}

/// A failed check.
#[derive(Clone, Debug, PartialEq)]
pub struct Violation {
    pub broken: Broken,
    pub detail: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:?}: {}", self.broken, self.detail)
    }
}
