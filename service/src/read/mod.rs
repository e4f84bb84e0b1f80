//! What can be asked of each workload. A read takes no lock, and writes only to record an expiry.

mod orders;
mod page;
mod reservations;
mod stock;

use serde::de::DeserializeOwned;

use crate::service::Service;
use crate::value::{Code, Error, Result};
use crate::workload::Command;

impl Service {
    /// Records the expiries that a read is about to show, and returns what that left. A confirm
    /// that was decided in time may still be on its way, and would otherwise undo them: of the two
    /// commits, the second now fails on the versions.
    async fn record_expiry<T: DeserializeOwned>(&self, expire: Command) -> Result<T> {
        match Box::pin(self.write(expire, None)).await.result {
            Ok(answer) => Ok(serde_json::from_str(&answer.body)?),
            // A read has no idempotency key to send again.
            Err(error) if error.code == Code::OutcomeUnknown => Err(Error::unavailable(
                "a hold has run out of time, and its expiry could not be recorded",
            )),
            Err(error) => Err(error),
        }
    }
}
