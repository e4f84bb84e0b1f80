//! Values that are valid once parsed. Their messages give the cause; whoever deserialises a whole
//! body puts the field's path in front.

mod bearer;
mod decimal;
mod id;
mod metadata;
mod ticket;
mod time;
mod whole;

pub use bearer::bearer_token;
pub use decimal::Decimal;
pub use id::Id;
pub use metadata::Metadata;
pub use ticket::Ticket;
pub use time::Time;
pub use whole::{Count, Quantity, Ttl, Whole};

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// Deserialises a string through `parse`, which says what is wrong with it.
pub(crate) fn from_text<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    parse: fn(&str) -> Result<T, String>,
) -> Result<T, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::String(text) => parse(&text),
        other => Err(format!("must be text in quotes, not {}", describe(&other))),
    }
    .map_err(D::Error::custom)
}

/// A value as a message names it: short ones are shown, and what may be long is not.
fn describe(value: &Value) -> String {
    match value {
        Value::String(_) => "text".into(),
        Value::Array(_) => "a list".into(),
        Value::Object(_) => "an object".into(),
        short => short.to_string(),
    }
}

/// Deserialises a list of 1 to `MOST` items.
pub(crate) fn bounded_list<'de, D: Deserializer<'de>, T: Deserialize<'de>, const MOST: usize>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    let items = Vec::deserialize(deserializer)?;
    match items.len() {
        count if (1..=MOST).contains(&count) => Ok(items),
        count => Err(D::Error::custom(format!(
            "must have from 1 to {MOST} entries, not {count}"
        ))),
    }
}

/// Implements `ToSchema` for a type whose JSON form is not derived.
macro_rules! schema {
    ($type:ty, $builder:expr) => {
        impl utoipa::PartialSchema for $type {
            fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
                $builder.into()
            }
        }
        impl utoipa::ToSchema for $type {}
    };
}
use schema;
