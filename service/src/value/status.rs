use fencepost::sql::Value;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Code, Error, Time};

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
    pub(crate) const ALL: [Self; 4] = [Self::Held, Self::Confirmed, Self::Cancelled, Self::Expired];

    /// Whether it says `held` past its time. Expiry is judged here, so no scheduled job has to run.
    pub(crate) fn has_lapsed(self, now: Time, expires_at: Option<Time>) -> bool {
        self == Self::Held && expires_at.is_some_and(|expires_at| expires_at <= now)
    }

    /// Whether it keeps others out.
    pub(crate) fn is_live(self) -> bool {
        matches!(self, Self::Held | Self::Confirmed)
    }

    /// The refusal to treat `what`, which has this status, as held.
    pub(crate) fn not_held(self, what: &str) -> Error {
        Error {
            current_status: Some(self),
            ..Error::new(Code::NotHeld, format!("the {what} is {}", self.as_str()))
        }
    }

    pub(crate) fn as_str(self) -> &'static str {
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
