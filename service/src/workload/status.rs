use fencepost::sql::Value;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Code, Command, Error, Result, Service, Time};

/// Where a hold or a reservation stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Held,
    Confirmed,
    Cancelled,
    Expired,
}

impl Status {
    pub(super) fn stored(text: &str) -> Result<Self> {
        [Self::Held, Self::Confirmed, Self::Cancelled, Self::Expired]
            .into_iter()
            .find(|status| status.as_str() == text)
            .ok_or_else(|| Error::unavailable(format!("the stored status {text:?} is unknown")))
    }

    /// Whether it says `held` past its time. Expiry is judged here, so no scheduled job has to run.
    pub(super) fn has_lapsed(self, now: Time, expires_at: Option<Time>) -> bool {
        self == Self::Held && expires_at.is_some_and(|expires_at| expires_at <= now)
    }

    /// Whether it keeps others out.
    pub(super) fn is_live(self) -> bool {
        matches!(self, Self::Held | Self::Confirmed)
    }

    /// The refusal to treat `what`, which has this status, as held.
    pub(super) fn not_held(self, what: &str) -> Error {
        Error {
            current_status: Some(self),
            ..Error::new(Code::NotHeld, format!("the {what} is {}", self.as_str()))
        }
    }

    fn as_str(self) -> &'static str {
        match self {
            Self::Held => "held",
            Self::Confirmed => "confirmed",
            Self::Cancelled => "cancelled",
            Self::Expired => "expired",
        }
    }
}

impl From<Status> for Value {
    fn from(status: Status) -> Self {
        status.as_str().into()
    }
}

/// What a command does to something that is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Ending {
    Confirm,
    Cancel,
    /// Records an expiry that a read is about to report. A confirm that was decided in time and
    /// is still on its way would otherwise undo it.
    Expire,
}

impl Service {
    /// Runs an [`Ending::Expire`] on behalf of a read, and returns what it left.
    pub(super) async fn record_expiry<T: DeserializeOwned>(&self, expire: Command) -> Result<T> {
        match self.write(expire, None).await.result {
            Ok(answer) => Ok(serde_json::from_str(&answer.body)?),
            // A read has no idempotency key to send again.
            Err(error) if error.code == Code::OutcomeUnknown => Err(Error::unavailable(
                "its time has passed, and its expiry could not be recorded",
            )),
            Err(error) => Err(error),
        }
    }
}
