//! What callers send and get.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::value::optional;
use crate::value::{Cursor, Id, Limit, Metadata, Status, Time, Ttl};

/// Books a resource for `[start, end)`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewReservation {
    pub resource: Id,
    pub start: Time,
    pub end: Time,
    pub customer: Id,
    #[serde(default, deserialize_with = "Metadata::optional")]
    pub metadata: Option<Metadata>,
    /// Hold it for this long, instead of confirming it at once.
    #[schema(inline)]
    #[serde(default, deserialize_with = "optional")]
    pub ttl_seconds: Option<Ttl>,
}

/// Moves a reservation. What is left out stays as it is.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct MoveReservation {
    #[serde(default, deserialize_with = "optional")]
    pub resource: Option<Id>,
    #[serde(default, deserialize_with = "optional")]
    pub start: Option<Time>,
    #[serde(default, deserialize_with = "optional")]
    pub end: Option<Time>,
}

/// A resource, booked for `[start, end)`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Reservation {
    pub id: Id,
    pub status: Status,
    pub resource: Id,
    pub start: Time,
    pub end: Time,
    pub customer: Id,
    #[schema(required)]
    pub metadata: Option<Metadata>,
    /// When the hold on it ends or ended. Null once it is confirmed.
    #[schema(required)]
    pub expires_at: Option<Time>,
}

/// Which reservations to list.
#[derive(Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ReservationQuery {
    pub resource: Option<Id>,
    pub customer: Option<Id>,
    /// Only those that end after this.
    pub from: Option<Time>,
    /// Only those that start before this.
    pub to: Option<Time>,
    /// `start` unless given. No write changes an `id`, so in that order a reservation keeps its
    /// page when it is moved.
    #[param(inline)]
    pub order: Option<ReservationOrder>,
    /// The `next` of the page before.
    #[param(value_type = Option<String>)]
    pub cursor: Option<Cursor>,
    /// The most items to return.
    #[param(value_type = Option<u32>, minimum = 1, maximum = 1000, default = 100)]
    pub limit: Option<Limit>,
}

/// What a list of reservations is sorted by.
#[derive(Clone, Copy, Debug, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReservationOrder {
    Start,
    Id,
}
