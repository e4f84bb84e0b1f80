//! The strategies by name, and what each needs.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::value::{Error, Result};

/// How writes to the same key are kept apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Strategy {
    Optimistic,
    Pessimistic,
    NamedLock,
    SqlLease,
    RedisSpin,
    RedisPubsub,
    RedisFair,
    Redlock,
    RedisPessimistic,
    DurableObject,
    #[default]
    Batched,
    RedisLua,
    None,
    Mutex,
    EarlyUnlock,
    ExpiredLease,
    ShareLock,
}

/// What a strategy needs beyond a database and Durable Objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Needs {
    /// One Redis.
    pub redis: bool,
    /// Three or more independent Redis nodes.
    pub redlock: bool,
    /// PostgreSQL or MySQL.
    pub server: bool,
    /// A connection to the primary that no pool shares.
    pub direct_connection: bool,
}

impl Strategy {
    /// Every strategy, the safe ones first.
    pub const ALL: [Self; 17] = [
        Self::Optimistic,
        Self::Pessimistic,
        Self::NamedLock,
        Self::SqlLease,
        Self::RedisSpin,
        Self::RedisPubsub,
        Self::RedisFair,
        Self::Redlock,
        Self::RedisPessimistic,
        Self::DurableObject,
        Self::Batched,
        Self::RedisLua,
        Self::None,
        Self::Mutex,
        Self::EarlyUnlock,
        Self::ExpiredLease,
        Self::ShareLock,
    ];

    /// Its name in settings and in the API.
    pub fn name(self) -> &'static str {
        match self {
            Self::Optimistic => "optimistic",
            Self::Pessimistic => "pessimistic",
            Self::NamedLock => "named-lock",
            Self::SqlLease => "sql-lease",
            Self::RedisSpin => "redis-spin",
            Self::RedisPubsub => "redis-pubsub",
            Self::RedisFair => "redis-fair",
            Self::Redlock => "redlock",
            Self::RedisPessimistic => "redis-pessimistic",
            Self::DurableObject => "durable-object",
            Self::Batched => "batched",
            Self::RedisLua => "redis-lua",
            Self::None => "none",
            Self::Mutex => "mutex",
            Self::EarlyUnlock => "early-unlock",
            Self::ExpiredLease => "expired-lease",
            Self::ShareLock => "share-lock",
        }
    }

    /// Whether its commits check versions. The others exist to be seen failing.
    pub fn is_safe(self) -> bool {
        use Strategy::*;
        !matches!(self, None | Mutex | EarlyUnlock | ExpiredLease | ShareLock)
    }

    /// Whether it gathers writes in lanes.
    pub fn has_lanes(self) -> bool {
        matches!(self, Self::Batched | Self::RedisLua)
    }

    /// What it cannot run without.
    pub fn needs(self) -> Needs {
        use Strategy::*;
        Needs {
            redis: matches!(
                self,
                RedisSpin | RedisPubsub | RedisFair | RedisPessimistic | RedisLua | ExpiredLease
            ),
            redlock: self == Redlock,
            server: matches!(self, Pessimistic | NamedLock | RedisPessimistic | ShareLock),
            direct_connection: self == NamedLock,
        }
    }
}

impl FromStr for Strategy {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let found = Self::ALL.into_iter().find(|known| known.name() == name);
        found.ok_or_else(|| {
            let choices = Self::ALL.map(Self::name).join(", ");
            Error::invalid(format!("\"{name}\" is not one of {choices}"))
        })
    }
}
