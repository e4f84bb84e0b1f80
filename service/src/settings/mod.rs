//! Whose data a request reaches, and how its writes are run.

mod strategy;

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::strategy::{Needs, Strategy};
use crate::limits::DEFAULT_WAIT_MS;

const MAIN: &str = "main";

/// The owner of some data. Every row, lock and object name starts with it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tenant(String);

impl Tenant {
    /// The deployment's own data.
    pub fn main() -> Self {
        Self(MAIN.into())
    }

    /// The sandbox that `token` opens. The token cannot be worked out from it.
    pub fn sandbox(token: &str) -> Self {
        Self(format!("sandbox-{}", crate::value::digest(token)))
    }

    pub(crate) fn stored(name: &str) -> Self {
        Self(name.into())
    }

    /// Whether it is anyone's but the deployment's.
    pub fn is_sandbox(&self) -> bool {
        self.0 != MAIN
    }

    /// Its name, which has no colon.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The full name of one of its users' own locks, which no SKU, resource or account can have.
    pub fn user_lock(&self, name: &str) -> String {
        format!("{self}:lock:{name}")
    }
}

impl fmt::Display for Tenant {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// A kind of database.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum DatabaseKind {
    #[default]
    D1,
    Postgres,
    Mysql,
}

impl DatabaseKind {
    /// Every kind.
    pub const ALL: [Self; 3] = [Self::D1, Self::Postgres, Self::Mysql];

    /// Its name in settings and in the API.
    pub fn name(self) -> &'static str {
        match self {
            Self::D1 => "d1",
            Self::Postgres => "postgres",
            Self::Mysql => "mysql",
        }
    }
}

/// How a tenant's writes are run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    pub strategy: Strategy,
    /// Tells a lane which database to open.
    pub database: DatabaseKind,
    /// A pause between load and commit that stands for business logic.
    pub work_ms: u64,
    /// The lease of each lock, if not the strategy's own.
    pub lease_ms: Option<u64>,
    /// How long a write waits for its keys.
    pub wait_ms: u64,
    /// The most requests that waiting for a lock may spend.
    pub call_budget: Option<u32>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            strategy: Strategy::default(),
            database: DatabaseKind::default(),
            work_ms: 0,
            lease_ms: None,
            wait_ms: DEFAULT_WAIT_MS,
            call_budget: None,
        }
    }
}
