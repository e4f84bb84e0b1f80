//! What a run went through. A pass means little unless these were reached.

use std::collections::BTreeMap;

macro_rules! labelled {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $label:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name {
            $(#[doc = $label] $variant,)+
        }

        impl $name {
            pub const LABELS: &[&str] = &[$($label,)+];

            pub fn label(self) -> &'static str {
                Self::LABELS[self as usize]
            }
        }
    };
}

labelled! {
    /// What is done to the system.
    Fault {
        RequestDropped = "request dropped",
        RequestDuplicated = "request duplicated",
        RequestLate = "request late",
        ReplyDropped = "reply dropped after the server acted",
        ReplyLate = "reply late",
        PushDropped = "push dropped",
        PushLate = "push late",
        StreamCut = "subscription cut",
        RequestVanished = "Worker request ended with nothing dropped",
        ClientPaused = "client paused",
        ClientCutOff = "client cut off",
        ClientCrashed = "client crashed",
        ServerPaused = "server paused",
        ServerCrashed = "server crashed",
        DataWiped = "lock store wiped",
        DataRolledBack = "Redis failed over to a stale replica",
        ClockSkewed = "clock offset and drifting",
        ClockStepped = "database clock stepped",
    }
}

labelled! {
    /// What the system was seen to do.
    Branch {
        Granted = "lock granted",
        GrantPushed = "grant taken from a push",
        HeldTogether = "lock shared by several holders",
        Stolen = "lock taken with steal",
        Busy = "wait ended busy",
        Unavailable = "wait ended unavailable",
        Cancelled = "wait cancelled",
        Renewed = "lease renewed",
        BidsSentTogether = "bids sent together",
        RenewalRefused = "renewal refused",
        LossSignalled = "holder told of its loss",
        Resumed = "detached lease resumed",
        ResumeRefused = "detached lease found expired",
        ReleasedInDoubt = "release with an acquire unanswered",
        TombstoneHit = "late acquire met a tombstone",
        ReleaseAudited = "release checked to be final",
        HoldersOverlapped = "two holders after data loss or a steal",
        ScriptResent = "script sent in full",
        JournalFolded = "lease journal folded",
        LeasesSwept = "idle lease rows swept",
        TransactionCommitted = "user's transaction committed",
        TransactionInDoubt = "user's transaction ended outcome_unknown",
        Overtaken = "user's commit stopped by the check of its stamp",
        Applied = "write acknowledged",
        Refused = "write refused",
        WriteBusy = "write ended busy",
        WriteUnavailable = "write ended unavailable",
        OutcomeUnknown = "write ended outcome_unknown",
        AppliedUnacknowledged = "write applied and never acknowledged",
        Replayed = "answer replayed from its record",
        StaleCommit = "stale commit stopped by the version guard",
        Batched = "write decided in a batch",
        BatchedAcrossKeys = "writes to several SKUs in one batch",
        PoisonedAmongOthers = "poisoned write in a batch with others",
        LaneTookTurns = "lane locked its rows after a conflict",
        LockedRowSkipped = "lane passed over a row that stayed locked",
        TurnedAway = "buyer turned away by the count in Redis",
        Expired = "hold found expired",
        Edited = "hold edited",
        EditedAndConfirmed = "edit and confirm of one hold in one batch",
        ConfirmedLate = "expired hold confirmed",
        InUse = "deletion of a held SKU refused",
        MadeAgain = "deleted SKU made again",
        StepsApplied = "transaction of several steps applied",
        StepsUndone = "transaction refused at a later step",
        FollowerResumed = "follower resumed after a crash",
        SessionLockAwaited = "row or named lock awaited",
        SessionLockTimedOut = "row or named lock timed out",
    }
}

/// How often each [`Fault`] and [`Branch`] occurred, by label.
#[derive(Debug, Default, PartialEq)]
pub struct Counts(BTreeMap<&'static str, u64>);

impl Counts {
    pub fn of(&self, label: &str) -> u64 {
        self.0.get(label).copied().unwrap_or(0)
    }

    pub(crate) fn raise(&mut self, label: &'static str, by: u64) {
        *self.0.entry(label).or_default() += by;
    }

    pub(crate) fn add(&mut self, other: &Self) {
        for (label, count) in &other.0 {
            self.raise(label, *count);
        }
    }
}
