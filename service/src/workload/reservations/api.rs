//! What callers send and get.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::limits::{BOOKING_RESOURCES, MINUTES, SEATS};
use crate::value::{Cursor, Id, Limit, Metadata, Status, Time, Ttl, Whole};
use crate::value::{optional, optional_flag, optional_list};

type Seats = Whole<1, SEATS>;
type Minutes = Whole<1, MINUTES>;
type BufferMinutes = Whole<0, MINUTES>;

/// Declares a resource. What is left out goes back to its default.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SetResource {
    /// The most seats that may be booked at any instant. 1 unless given.
    #[schema(inline)]
    #[serde(default, deserialize_with = "optional")]
    pub capacity: Option<Seats>,
    /// How long its seats are kept free after each booking. 0 unless given.
    #[schema(inline)]
    #[serde(default, deserialize_with = "optional")]
    pub buffer_minutes: Option<BufferMinutes>,
}

/// Something to book. One that was never declared has one seat and no buffer.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Resource {
    pub id: Id,
    /// The most seats that may be booked at any instant.
    pub capacity: i64,
    /// How long its seats are kept free after each booking.
    pub buffer_minutes: i64,
}

/// Books a resource for `[start, end)`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewReservation {
    /// Give either this or `any_of`.
    #[serde(default, deserialize_with = "optional")]
    pub resource: Option<Id>,
    /// Book one of these that has room. Earlier ones are preferred.
    #[schema(min_items = 1, max_items = 100)]
    #[serde(default, deserialize_with = "optional_list::<_, _, BOOKING_RESOURCES>")]
    pub any_of: Option<Vec<Id>>,
    pub start: Time,
    pub end: Time,
    /// 1 unless given.
    #[schema(inline)]
    #[serde(default, deserialize_with = "optional")]
    pub seats: Option<Seats>,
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

/// Changes a held or confirmed reservation. What is left out stays as it is.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct UpdateReservation {
    #[schema(inline)]
    #[serde(default, deserialize_with = "optional")]
    pub seats: Option<Seats>,
    /// It replaces the whole object.
    #[serde(default, deserialize_with = "Metadata::optional")]
    pub metadata: Option<Metadata>,
    /// Keep a held one for this long from now.
    #[schema(inline)]
    #[serde(default, deserialize_with = "optional")]
    pub ttl_seconds: Option<Ttl>,
}

/// Confirms a reservation.
#[derive(Clone, Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ConfirmReservation {
    /// Confirm it even if it has expired, provided that its seats are free.
    #[serde(default, deserialize_with = "optional_flag")]
    pub if_available: bool,
}

/// A resource, booked for `[start, end)`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Reservation {
    pub id: Id,
    pub status: Status,
    pub resource: Id,
    pub start: Time,
    pub end: Time,
    pub seats: i64,
    /// Null once it is erased.
    #[schema(required)]
    pub customer: Option<Id>,
    #[schema(required)]
    pub metadata: Option<Metadata>,
    /// When the hold on it ends or ended. Null once it is confirmed.
    #[schema(required)]
    pub expires_at: Option<Time>,
    /// Null if it was never stored.
    #[schema(required)]
    pub created_at: Option<Time>,
    /// Null if it was never stored.
    #[schema(required)]
    pub updated_at: Option<Time>,
}

/// Which reservations to list.
#[derive(Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ReservationQuery {
    pub resource: Option<Id>,
    pub customer: Option<Id>,
    /// The held and the confirmed ones unless given.
    #[param(inline)]
    pub status: Option<Status>,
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

/// Which free times to list.
#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AvailabilityQuery {
    /// The parameter is repeated, which the caller reads.
    #[serde(skip)]
    pub resource: Vec<Id>,
    pub from: Time,
    pub to: Time,
    /// Only where this many are free.
    #[param(value_type = Option<u32>, minimum = 1, maximum = 100000, default = 1)]
    pub seats: Option<Seats>,
    /// List slots of this length, instead of stretches.
    #[param(value_type = Option<u32>, minimum = 1, maximum = 527040)]
    pub duration_minutes: Option<Minutes>,
    /// How far apart slots start, counted from `from`. `duration_minutes` unless given.
    #[param(value_type = Option<u32>, minimum = 1, maximum = 527040)]
    pub step_minutes: Option<Minutes>,
    /// The `next` of the page before.
    #[param(value_type = Option<String>)]
    pub cursor: Option<Cursor>,
    /// The most items to return.
    #[param(value_type = Option<u32>, minimum = 1, maximum = 1000, default = 100)]
    pub limit: Option<Limit>,
}

/// A time that can be booked, whole or in part. It allows for the buffer.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Availability {
    pub resource: Id,
    pub start: Time,
    pub end: Time,
    /// How many are free for all of it.
    pub seats: i64,
}

/// Erases a customer.
#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewErasure {
    pub customer: Id,
}

/// An erasure that is complete.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Erasure {
    /// How many this request took the customer out of.
    pub reservations: u64,
}
