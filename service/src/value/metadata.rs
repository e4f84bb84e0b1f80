use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use utoipa::openapi::schema::AdditionalProperties;
use utoipa::openapi::{ObjectBuilder, Type};

use super::json::{CUT_CHARACTER, is_cut_character, is_empty_list};
use crate::limits::METADATA_BYTES;

/// Leaves room for the replies around it within the 128 levels that JSON readers allow.
const DEEPEST: usize = 32;

/// The caller's own JSON object. It is kept as text, so that no number is rounded on the way.
#[derive(Clone, Debug, Serialize)]
pub struct Metadata(Box<RawValue>);

impl Metadata {
    /// The JSON, exactly as it was given.
    pub fn as_str(&self) -> &str {
        self.0.get()
    }

    pub(crate) fn stored(json: &str) -> crate::value::Result<Self> {
        Ok(Self(RawValue::from_string(json.into())?))
    }

    /// Deserialises a field as [`optional`](super::optional) does one of a plain value.
    pub(crate) fn optional<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Option<Self>, D::Error> {
        let given = Option::<Box<RawValue>>::deserialize(deserializer)?;
        let checked = given.filter(|raw| raw.get() != "\"\"").map(Self::check);
        checked.transpose().map_err(D::Error::custom)
    }

    fn check(raw: Box<RawValue>) -> Result<Self, String> {
        let bytes = raw.get().len();
        if bytes > METADATA_BYTES {
            return Err(format!(
                "must be at most {METADATA_BYTES} bytes of JSON, not {bytes}"
            ));
        }
        if is_empty_list(raw.get()) {
            return Self::stored("{}").map_err(|error| error.detail);
        }
        match serde_json::from_str(raw.get()) {
            Ok(value) if depth(&value) > DEEPEST => {
                Err(format!("must be nested at most {DEEPEST} deep"))
            }
            Ok(Value::Object(_)) => Ok(Self(raw)),
            Ok(other) => Err(format!(
                "must be an object, not {}",
                super::describe(&other)
            )),
            Err(error) if is_cut_character(&error) => Err(CUT_CHARACTER.into()),
            Err(error) => Err(error.to_string()),
        }
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(members) => 1 + members.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

impl<'de> Deserialize<'de> for Metadata {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::check(Deserialize::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

super::schema!(
    Metadata,
    ObjectBuilder::new()
        .schema_type(Type::Object)
        .additional_properties(Some(AdditionalProperties::FreeForm(true)))
        .description(Some(format!(
            "Any JSON object of up to {METADATA_BYTES} bytes, returned as it was given."
        )))
);
