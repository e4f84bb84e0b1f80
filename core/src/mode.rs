use serde::{Deserialize, Serialize};

/// Who else may hold a lock at the same time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// Nobody.
    Exclusive,
    /// Any number of other shared holders.
    Shared,
    /// Up to this many holders in all: a semaphore.
    Permits(u32),
}

impl Mode {
    /// How many holders this mode tolerates, itself included.
    pub fn capacity(self) -> u32 {
        match self {
            Self::Exclusive => 1,
            Self::Shared => u32::MAX,
            Self::Permits(permits) => permits,
        }
    }

    /// The mode that tolerates this many holders.
    pub fn from_capacity(capacity: u32) -> Self {
        match capacity {
            1 => Self::Exclusive,
            u32::MAX => Self::Shared,
            permits => Self::Permits(permits),
        }
    }
}
