//! The one error type, with the codes that callers program against.

use fencepost::ErrorKind;
use fencepost::sql::{SqlError, SqlErrorKind};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Id, Status};

/// The result of anything in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The stable name of a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    InvalidRequest,
    Unauthorized,
    NotFound,
    MethodNotAllowed,
    RequestTimeout,
    TooLarge,
    RateLimited,
    InsufficientStock,
    SlotTaken,
    InsufficientFunds,
    InsufficientHolding,
    VersionMismatch,
    AlreadyExists,
    NotHeld,
    InUse,
    LockBusy,
    LeaseLost,
    CursorExpired,
    IdempotencyKeyReused,
    Busy,
    Deadlock,
    Unavailable,
    OutcomeUnknown,
}

impl Code {
    /// The code as callers see it.
    pub fn as_str(self) -> &'static str {
        self.describe().0
    }

    /// The HTTP status that goes with it.
    pub fn status(self) -> u16 {
        self.describe().1
    }

    fn describe(self) -> (&'static str, u16) {
        match self {
            Self::InvalidRequest => ("invalid_request", 400),
            Self::Unauthorized => ("unauthorized", 401),
            Self::NotFound => ("not_found", 404),
            Self::MethodNotAllowed => ("method_not_allowed", 405),
            Self::RequestTimeout => ("request_timeout", 408),
            Self::TooLarge => ("too_large", 413),
            Self::RateLimited => ("rate_limited", 429),
            Self::InsufficientStock => ("insufficient_stock", 409),
            Self::SlotTaken => ("slot_taken", 409),
            Self::InsufficientFunds => ("insufficient_funds", 409),
            Self::InsufficientHolding => ("insufficient_holding", 409),
            Self::VersionMismatch => ("version_mismatch", 409),
            Self::AlreadyExists => ("already_exists", 409),
            Self::NotHeld => ("not_held", 409),
            Self::InUse => ("in_use", 409),
            Self::LockBusy => ("lock_busy", 409),
            Self::LeaseLost => ("lease_lost", 409),
            Self::CursorExpired => ("cursor_expired", 410),
            Self::IdempotencyKeyReused => ("idempotency_key_reused", 422),
            Self::Busy => ("busy", 503),
            Self::Deadlock => ("deadlock", 503),
            Self::Unavailable => ("unavailable", 503),
            Self::OutcomeUnknown => ("outcome_unknown", 503),
        }
    }
}

/// A refusal or a failure. Only `outcome_unknown` can have had an effect.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema, thiserror::Error)]
#[error("{detail}")]
pub struct Error {
    pub code: Code,
    /// The cause, for people.
    pub detail: String,
    /// With `insufficient_stock`: the SKUs that are short.
    #[serde(default, skip_serializing_if = "<[Id]>::is_empty")]
    #[schema(value_type = Vec<Id>)]
    pub skus: Box<[Id]>,
    /// With `insufficient_stock`: by how much each of them is short.
    #[serde(default, skip_serializing_if = "<[Shortage]>::is_empty")]
    #[schema(value_type = Vec<Shortage>)]
    pub shortages: Box<[Shortage]>,
    /// With `insufficient_stock` on a decrease: how many units there are.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub available: Option<i64>,
    /// With `slot_taken`: the most seats that the request could have had.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub seats_available: Option<u32>,
    /// With `not_held`: the status that it has instead.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub current_status: Option<Status>,
    /// With `outcome_unknown`: send the request again with this as its `Idempotency-Key`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub idempotency_key: Option<Id>,
    /// With `deadlock`: what the database said.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub database_error: Option<Box<DatabaseError>>,
    /// In a transaction: the index of the step that was refused, from 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub step: Option<u32>,
}

/// A SKU of which too few units are available.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Shortage {
    pub sku: Id,
    /// The units that the request would take or hold.
    pub requested: i64,
    /// The units that it could have had. For an edit, those of the hold count too.
    pub available: i64,
}

/// An error in the database's own words.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct DatabaseError {
    /// MySQL's error number or PostgreSQL's SQLSTATE.
    #[schema(example = "1213")]
    pub code: String,
    pub message: String,
}

impl Error {
    /// An error with no further members.
    pub fn new(code: Code, detail: impl Into<String>) -> Self {
        Self {
            code,
            detail: detail.into(),
            skus: Box::default(),
            shortages: Box::default(),
            available: None,
            seats_available: None,
            current_status: None,
            idempotency_key: None,
            database_error: None,
            step: None,
        }
    }

    /// The same, as the refusal of a transaction's step.
    pub fn in_step(self, index: usize) -> Self {
        let step = Some(index as u32);
        Self { step, ..self }
    }

    /// Bad input. `detail` names the field and the cause.
    pub fn invalid(detail: impl Into<String>) -> Self {
        Self::new(Code::InvalidRequest, detail)
    }

    /// A back end failed, and nothing was written.
    pub fn unavailable(detail: impl Into<String>) -> Self {
        Self::new(Code::Unavailable, detail)
    }

    pub(crate) fn not_found(what: &str, id: &Id) -> Self {
        Self::new(
            Code::NotFound,
            format!("there is no {what} {}", id.quoted()),
        )
    }

    pub(crate) fn busy() -> Self {
        let detail = "other writes kept the same keys busy for the whole wait; nothing was written";
        Self::new(Code::Busy, detail)
    }
}

impl From<SqlError> for Error {
    fn from(error: SqlError) -> Self {
        match error.kind {
            SqlErrorKind::LockTimeout => Self::busy(),
            SqlErrorKind::Deadlock => {
                let (code, message) = (error.code.unwrap_or_default(), error.message);
                let detail = format!("the database answered {code}: {message}");
                Self {
                    database_error: Some(Box::new(DatabaseError { code, message })),
                    ..Self::new(Code::Deadlock, detail)
                }
            }
            _ => Self::unavailable(format!("the database failed: {error}")),
        }
    }
}

/// A lock that guards a write. Its failures come before the commit, so nothing was written.
impl From<fencepost::Error> for Error {
    fn from(error: fencepost::Error) -> Self {
        match error.kind() {
            ErrorKind::Busy => Self::busy(),
            _ => Self::unavailable(format!("the lock store failed: {error}")),
        }
    }
}

/// JSON that this crate wrote, to the database or to a lane, and cannot read back.
impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::unavailable(format!("stored data is unreadable: {error}"))
    }
}
