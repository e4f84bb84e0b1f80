//! What a follower sends and gets.

use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use utoipa::openapi::schema::OneOfBuilder;
use utoipa::openapi::{ObjectBuilder, Ref, RefOr, Schema, Type};
use utoipa::{IntoParams, PartialSchema, ToSchema};

use crate::limits::EVENTS_WAIT_MS;
use crate::value::{Limit, Time, Whole, from_text};

type WaitMs = Whole<0, EVENTS_WAIT_MS>;

/// The schema of each type's `data`, the type's prefix, and its verbs.
const TYPES: [(&str, &str, &[&str]); 5] = [
    ("Stock", "stock", &["changed", "deleted"]),
    ("Hold", "hold", LIFE),
    ("Reservation", "reservation", LIFE),
    ("Account", "account", &["changed"]),
    ("Order", "order", &["created"]),
];
const LIFE: &[&str] = &["created", "updated", "confirmed", "cancelled", "expired"];

/// Which events to read.
#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct EventQuery {
    /// The `next` of the page before, the `id` of an event, or `now` for the end of the feed.
    /// Without it, the feed starts at the oldest event that is kept.
    #[param(value_type = Option<String>)]
    pub after: Option<After>,
    /// The most events to return.
    #[param(value_type = Option<u32>, minimum = 1, maximum = 1000, default = 100)]
    pub limit: Option<Limit>,
    /// How long to wait for an event, if there is none.
    #[param(value_type = Option<u32>, maximum = 30000, default = 0)]
    pub wait_ms: Option<WaitMs>,
}

/// A place in the feed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum After {
    /// Before the oldest event that is kept.
    Start,
    /// After the event with this id.
    Event(i64),
    /// At its end.
    Now,
}

impl FromStr for After {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match (text.trim(), text.trim().parse()) {
            // A client's loop often starts with an empty one.
            ("", _) => Ok(Self::Start),
            ("now", _) => Ok(Self::Now),
            (_, Ok(id @ 0..)) => Ok(Self::Event(id)),
            _ => Err("must be the `next` of a page of events, or `now`".into()),
        }
    }
}

impl<'de> Deserialize<'de> for After {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        from_text(deserializer, str::parse)
    }
}

/// A page of the feed. An empty one says that the follower has caught up.
#[derive(Debug, Serialize, ToSchema)]
pub struct Events {
    pub items: Vec<Event>,
    /// Send it back as `after`.
    pub next: String,
}

/// One change.
#[derive(Debug, Serialize)]
pub struct Event {
    pub id: String,
    pub r#type: String,
    pub at: Time,
    /// The object as that write left it.
    pub data: Box<RawValue>,
}

impl PartialSchema for Event {
    fn schema() -> RefOr<Schema> {
        let text = || ObjectBuilder::new().schema_type(Type::String);
        let mut union = OneOfBuilder::new().description(Some(
            "One change. `data` is the object as that write left it. Ignore a type that you do not \
             know.",
        ));
        for (data, prefix, verbs) in TYPES {
            let types = verbs.iter().map(|verb| format!("{prefix}.{verb}"));
            let event = ObjectBuilder::new()
                .title(Some(format!("{data}Event")))
                .property("id", text())
                .property("type", text().enum_values(Some(types)))
                .property("at", Ref::from_schema_name(Time::name()))
                .property("data", Ref::from_schema_name(data));
            let members = ["id", "type", "at", "data"].into_iter();
            union = union.item(members.fold(event, ObjectBuilder::required));
        }
        union.into()
    }
}

impl ToSchema for Event {}
