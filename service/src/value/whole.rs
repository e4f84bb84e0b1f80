use std::borrow::Cow;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use utoipa::openapi::{ObjectBuilder, RefOr, Schema, Type};

use crate::limits;

/// An integer from `MIN` to `MAX`. As in JSON Schema, `5.0` is one too, and so is a form's `"5"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Whole<const MIN: i64, const MAX: i64>(i64);

/// A number of units that may be zero.
pub type Count = Whole<0, { limits::QUANTITY }>;
/// A number of units, at least one.
pub type Quantity = Whole<1, { limits::QUANTITY }>;
/// How many seconds something is held.
pub type Ttl = Whole<1, { limits::TTL_SECONDS }>;

impl<const MIN: i64, const MAX: i64> Whole<MIN, MAX> {
    /// The number.
    pub fn get(self) -> i64 {
        self.0
    }
}

impl<'de, const MIN: i64, const MAX: i64> Deserialize<'de> for Whole<MIN, MAX> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let checked = check(&super::json::scalar(deserializer)?, MIN, MAX);
        checked.map(Self).map_err(D::Error::custom)
    }
}

fn check(value: &Value, min: i64, max: i64) -> Result<i64, String> {
    match value.as_str().map_or(value.as_f64(), from_text) {
        // Every limit is below 2^53, so a float loses nothing that is in range.
        Some(number) if number.fract() == 0.0 && (min..=max).contains(&(number as i64)) => {
            Ok(number as i64)
        }
        _ => Err(format!(
            "must be a whole number from {min} to {max}, not {}",
            super::describe(value)
        )),
    }
}

/// Digits, and perhaps a point and zeros. Not three zeros: `1.000` is a thousand in much of Europe.
fn from_text(text: &str) -> Option<f64> {
    let (digits, zeros) = text.trim().split_once('.').unwrap_or((text.trim(), ""));
    let is_whole = zeros.len() != 3 && zeros.bytes().all(|digit| digit == b'0');
    Some(digits.parse::<i64>().ok().filter(|_| is_whole)? as f64)
}

impl<const MIN: i64, const MAX: i64> utoipa::PartialSchema for Whole<MIN, MAX> {
    fn schema() -> RefOr<Schema> {
        let integer = ObjectBuilder::new().schema_type(Type::Integer);
        // utoipa keeps an integer bound in an isize, which has 32 bits on wasm32.
        let (min, max) = (MIN as f64, MAX as f64);
        integer.minimum(Some(min)).maximum(Some(max)).into()
    }
}

impl<const MIN: i64, const MAX: i64> utoipa::ToSchema for Whole<MIN, MAX> {
    fn name() -> Cow<'static, str> {
        format!("Integer{MIN}To{MAX}").into()
    }
}
