//! Pages of lists. A cursor is the sort key of the last item, so a write between pages shifts no
//! item but one whose own sort key it changes.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use fencepost::sql::Value;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value as Json;
use utoipa::{IntoParams, ToSchema};

use super::{Id, json};
use crate::limits::{DEFAULT_PAGE_ITEMS, PAGE_ITEMS};

pub(crate) const BAD_CURSOR: &str = "is not the `next` of a page of this list";

/// One page of a list.
#[derive(Debug, Serialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The `cursor` of the next page, or null on the last.
    #[schema(required)]
    pub next: Option<String>,
}

/// Which page to read.
#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct PageQuery {
    /// The `next` of the page before.
    #[param(value_type = Option<String>)]
    pub cursor: Option<Cursor>,
    /// The most items to return.
    #[param(value_type = Option<u32>, minimum = 1, maximum = 1000, default = 100)]
    pub limit: Option<Limit>,
}

impl PageQuery {
    pub(crate) fn most_items(&self) -> usize {
        self.limit.map_or(DEFAULT_PAGE_ITEMS, |limit| limit.0)
    }
}

/// A place in a list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cursor(pub(crate) Vec<Value>);

impl Cursor {
    fn decode(text: &str) -> Option<Self> {
        let parts: Vec<Json> = serde_json::from_slice(&URL_SAFE_NO_PAD.decode(text).ok()?).ok()?;
        let values = parts.iter().map(|part| match part {
            Json::String(text) => Some((&Id::parse("cursor", text).ok()?).into()),
            number => (number.as_i64())
                .filter(|number| number.unsigned_abs() < 1 << 53)
                .map(Value::Int),
        });
        values.collect::<Option<_>>().map(Self)
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&URL_SAFE_NO_PAD.encode(json(&self.0)))
    }
}

impl<'de> Deserialize<'de> for Cursor {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        super::from_text(deserializer, |text| match text {
            // A client's loop often starts with an empty one.
            "" => Ok(Self(Vec::new())),
            _ => Self::decode(text).ok_or_else(|| BAD_CURSOR.into()),
        })
    }
}

/// The size of a page.
#[derive(Clone, Copy, Debug)]
pub struct Limit(pub(crate) usize);

impl<'de> Deserialize<'de> for Limit {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        super::from_text(deserializer, |text| match text.trim().parse() {
            Ok(limit @ 1..=PAGE_ITEMS) => Ok(Self(limit)),
            _ => Err(format!("must be a whole number from 1 to {PAGE_ITEMS}")),
        })
    }
}
