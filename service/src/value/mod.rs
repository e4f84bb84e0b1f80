//! What callers send and are sent. A value is valid once parsed. The messages give the cause; whoever deserialises a whole
//! body puts the field's path in front.

mod bearer;
mod decimal;
mod error;
mod id;
mod invisible;
mod json;
mod key;
mod metadata;
mod page;
mod status;
mod ticket;
mod time;
mod whole;

pub use bearer::bearer_token;
pub(crate) use decimal::DecimalInput;
pub use decimal::{Decimal, Delta};
pub use error::{Code, DatabaseError, Error, Result, Shortage};
pub use id::{Id, Prefix};
pub use json::{bounded_list, optional, read_json};
pub(crate) use json::{is_blank, optional_flag, optional_list};
pub use key::idempotency_key;
pub use metadata::Metadata;
pub(crate) use page::BAD_CURSOR;
pub use page::{Cursor, Limit, Page, PageQuery};
pub use status::Status;
pub use ticket::Ticket;
pub use time::Time;
pub use whole::{Count, Quantity, Ttl, Whole};

use base64::Engine;
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserializer, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

/// The JSON of one of this crate's types. None of them can fail to serialise.
pub(crate) fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

/// The variant of an enum, as a reply names it.
pub(crate) fn name(variant: impl Serialize) -> String {
    json(&variant).trim_matches('"').into()
}

/// The variant that has this [`name`].
pub(crate) fn stored_name<T: DeserializeOwned>(name: &str) -> Result<T> {
    Ok(serde_json::from_value(name.into())?)
}

/// 144 bits of the text's SHA-256, safe in a URL.
pub(crate) fn digest(text: &str) -> String {
    base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(&Sha256::digest(text)[..18])
}

/// Deserialises a string through `parse`, which says what is wrong with it.
pub(crate) fn from_text<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    parse: fn(&str) -> Result<T, String>,
) -> Result<T, D::Error> {
    match json::scalar(deserializer)? {
        Value::String(text) => parse(&text),
        other => Err(format!("must be text in quotes, not {}", describe(&other))),
    }
    .map_err(D::Error::custom)
}

/// A value as a message names it: short ones are shown, and what may be long is not.
fn describe(value: &Value) -> String {
    match value {
        Value::String(text) if text.len() > 40 => "a long text".into(),
        Value::Array(_) => "a list".into(),
        Value::Object(_) => "an object".into(),
        short => short.to_string(),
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
pub(crate) use schema;
