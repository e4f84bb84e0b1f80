//! One tenant's view of the back ends, and the way from a command to where it is run.

mod erasure;
mod lanes;
mod write;

use std::sync::Arc;

use fencepost::Runtime;
use fencepost::platform::BoxFuture;

pub use self::lanes::{LaneReply, LaneRequest, LaneServer, SendError};
use crate::settings::{Settings, Tenant};
use crate::sql::{Database, Scope};
use crate::strategy::Stores;
use crate::value::Result;

/// Runs one tenant's reads and writes. In a Worker, each request makes its own.
#[derive(Clone)]
pub struct Service {
    pub tenant: Tenant,
    pub settings: Settings,
    /// How many lanes share the tenant's writes. At least 1.
    pub lanes: u32,
    pub database: Database,
    pub backends: Arc<dyn Backends>,
    pub runtime: Arc<dyn Runtime>,
}

/// What the host supplies besides the database.
pub trait Backends: Stores {
    /// Tells this deployment from any other that reaches the same Redis. It holds no secret.
    fn deployment(&self) -> &str;

    /// Finds room for the request to work on `bytes` of stored data, or fails with `busy`.
    fn admit(&self, _bytes: usize) -> Result<()> {
        Ok(())
    }

    /// Hands `request` to this deployment's one [`LaneServer`] for [`LaneRequest::address`].
    fn send(&self, request: LaneRequest) -> BoxFuture<'_, Result<LaneReply, SendError>>;
}

impl Service {
    pub(crate) fn scope(&self) -> Scope<'_> {
        self.database.scope(&self.tenant)
    }
}
