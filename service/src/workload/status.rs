use fencepost::sql::Value;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Code, Error, Result, Time};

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

    /// The status at `now`. Expiry is judged here, so no scheduled job has to be on time.
    pub(super) fn at(self, now: Time, expires_at: Option<Time>) -> Self {
        match (self, expires_at) {
            (Self::Held, Some(expires_at)) if expires_at <= now => Self::Expired,
            _ => self,
        }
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
