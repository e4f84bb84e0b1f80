//! Bugs that show that the checks can fail. A simulated server plants one by editing the Lua or the
//! SQL that it is sent, so production code has no switch for it.

/// A protection to take away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bug {
    NoVersionGuard,
    ReleaseWithoutOwnerCheck,
    RenewalRevives,
    NoTombstone,
}

impl Bug {
    /// `source` with the bug in it, if it has a place for it.
    pub(crate) fn plant(self, source: &str) -> String {
        let edit = |source: String, (sound, faulty): &(&str, &str)| source.replace(sound, faulty);
        self.edits().iter().fold(source.into(), edit)
    }

    /// For the lock, one edit of `single_key.lua` and one of `fair.lua`.
    fn edits(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::NoVersionGuard => &[(
                "CASE WHEN key_versions.version",
                "CASE WHEN true OR key_versions.version",
            )],
            Self::ReleaseWithoutOwnerCheck => &[
                ("if held then free(", "if true then free("),
                (
                    "held = remove(grants, owner)",
                    "held = remove(grants, owner) grants = {}",
                ),
            ],
            Self::RenewalRevives => &[
                (
                    "operations.renew(owner, lease)",
                    "operations.renew(owner, lease)
                     if redis.call('PTTL', key) == -2 then take(key, owner, lease) end",
                ),
                (
                    "operations.renew(owner, its_fence, lease)",
                    "operations.renew(owner, its_fence, lease)
                     expire()
                     grants[1] = grants[1] or { owner = owner, capacity = 1, unclaimed_since = 0,
                       fence = tonumber(its_fence), expires_at = now_ms + lease }",
                ),
            ],
            Self::NoTombstone => &[
                ("if tombstone then", "if false then"),
                (" or find(tombstones, owner)", ""),
            ],
        }
    }
}
