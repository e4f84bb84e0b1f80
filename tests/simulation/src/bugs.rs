//! Bugs that show that the checks can fail. A simulated server plants one by editing the Lua or the
//! SQL that it is sent, so production code has no switch for it.

/// A protection to take away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bug {
    NoVersionGuard,
    RefusalBindsNothing,
    ExpiryUnguarded,
    EditNotStored,
    DeletionForgetsVersion,
    WithdrawalLost,
    SeatsUncounted,
    EventSkipped,
    ExpiryUnannounced,
    NoFenceCheck,
    ReleaseWithoutOwnerCheck,
    RenewalRevives,
    NoTombstone,
    ResumeKeepsOwner,
}

impl Bug {
    /// `source` with the bug in it, if it has a place for it.
    pub(crate) fn plant(self, source: &str) -> String {
        let edit = |source: String, (sound, faulty): &(&str, &str)| source.replace(sound, faulty);
        self.edits().iter().fold(source.into(), edit)
    }

    /// For the lock, edits of the scripts of `SingleKey` and of `Fair`.
    fn edits(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::NoVersionGuard => &[(
                "CASE WHEN key_versions.version",
                "CASE WHEN true OR key_versions.version",
            )],
            Self::RefusalBindsNothing => &[
                ("AND idempotency_records.created_at <", "AND 0 <"),
                (
                    "created_at FROM idempotency_records",
                    "0 FROM idempotency_records",
                ),
            ],
            // A stock read takes the expired lines out by itself, and records nothing.
            Self::ExpiryUnguarded => &[(
                "held, version, CASE WHEN held > 0 THEN (SELECT expires_at FROM hold_lines AS line  \
                 WHERE line.tenant = stock.tenant AND line.sku = stock.sku \
                 ORDER BY line.tenant, line.sku, expires_at LIMIT 1) END AS first_expiry, \
                 expired, deleted,",
                "held - (SELECT COALESCE(SUM(quantity), 0) FROM hold_lines
                 WHERE sku = stock.sku AND expires_at <= clock_ms()), version, NULL, 0, deleted,",
            )],
            Self::EditNotStored => &[("items = excluded.items", "items = holds.items")],
            Self::DeletionForgetsVersion => &[(
                "sku, on_hand, held, version, CASE",
                "sku, on_hand, held, IIF(deleted, 0, version), CASE",
            )],
            Self::WithdrawalLost => &[(
                "balance = excluded.balance",
                "balance = MAX(accounts.balance + 0, excluded.balance + 0)",
            )],
            Self::SeatsUncounted => &[("CAST(SUM(seats)", "CAST(COUNT(seats)")],
            Self::EventSkipped => &[("AND last_id > ?", "AND last_id > ? + 1")],
            Self::ExpiryUnannounced => &[("AND status = 'held' AND expires_at <=", "AND 1 <= 0 *")],
            Self::NoFenceCheck => &[(
                "(SELECT CASE WHEN COUNT(*) =",
                "(SELECT CASE WHEN true OR COUNT(*) =",
            )],
            Self::ReleaseWithoutOwnerCheck => &[
                ("if held then free(", "if true then free("),
                (
                    "local e = find(owner) or {}",
                    "local e = find(owner) or {} for _, g in ipairs(holders()) do put(g.owner) end",
                ),
            ],
            Self::RenewalRevives => &[
                (
                    "operations.renew(owner, lease)",
                    "operations.renew(owner, lease)
                     if redis.call('PTTL', key) == -2 then take(key, owner, lease) end",
                ),
                (
                    "operations.renew(owner, fence, lease)",
                    "operations.renew(owner, fence, lease)
                     if not next(head.capacities) then put(owner, { kind = 'G', capacity = 1,
                       fence = fence + 0, since = now_ms, expires_at = now_ms + lease, label = '' }) end",
                ),
            ],
            Self::NoTombstone => &[
                ("if tombstone then", "if false then"),
                ("put(owner, ends_at > now_ms and", "put(owner, false and"),
                ("tombstone_ms ~= '0' and", "false and"),
            ],
            Self::ResumeKeepsOwner => &[
                (
                    "operations.transfer(owner, successor, lease)",
                    "operations.transfer(owner, successor, lease)
                     if true then return operations.renew(owner, lease) end",
                ),
                (
                    "operations.transfer(owner, successor, fence, lease)",
                    "operations.transfer(owner, successor, fence, lease)
                     if true then return operations.renew(owner, fence, lease) end",
                ),
            ],
        }
    }
}
