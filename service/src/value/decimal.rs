use std::fmt;

use bigdecimal::{BigDecimal, RoundingMode, Signed, Zero};
use fencepost::sql::Value;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;
use utoipa::openapi::schema::SchemaType;
use utoipa::openapi::{ObjectBuilder, Type};

use super::{Error, Result};
use crate::limits::{DECIMAL_DIGITS, DECIMAL_PLACES};

/// Bounds the work of parsing, and leaves room for zeros that mean nothing.
const LONGEST_TEXT: usize = 100;

/// An exact amount of money or of an asset. It is never negative.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Decimal(BigDecimal);

impl Decimal {
    /// Reads what the database holds.
    pub(crate) fn stored(text: &str) -> Result<Self> {
        Self::check(text).map_err(|cause| Error::unavailable(format!("a stored amount {cause}")))
    }

    /// The sum, unless it has too many digits.
    pub(crate) fn plus(&self, other: &Self) -> Option<Self> {
        Self::within_limits(&self.0 + &other.0).ok()
    }

    /// The difference, unless it is negative.
    pub(crate) fn minus(&self, other: &Self) -> Option<Self> {
        Self::within_limits(&self.0 - &other.0).ok()
    }

    /// The product, rounded to the last place, unless it has too many digits.
    pub(crate) fn times(&self, other: &Self, rounding: RoundingMode) -> Option<Self> {
        let product = &self.0 * &other.0;
        Self::within_limits(product.with_scale_round(DECIMAL_PLACES, rounding)).ok()
    }

    pub(crate) fn is_zero(&self) -> bool {
        self.0.is_zero()
    }

    /// Deserialises an amount that must be more than zero.
    pub(crate) fn positive<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Self::deserialize(deserializer)? {
            amount if amount.is_zero() => Err(D::Error::custom("must be more than 0")),
            amount => Ok(amount),
        }
    }

    fn check(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if text.len() > LONGEST_TEXT {
            return Err(format!("must be at most {LONGEST_TEXT} characters long"));
        }
        // Exponents are for JSON numbers such as 1e-7. Short ones cannot overflow the scale.
        let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let digits = digits.strip_prefix(['+', '-']).unwrap_or(digits);
        let plain = digits.bytes().all(|byte| b"0123456789.".contains(&byte));
        match text.parse() {
            Ok(number) if plain && exponent.parse::<i16>().is_ok() => Self::within_limits(number),
            _ => Err(format!(
                "must be a decimal such as \"1234.5\", without a currency or separators, not {text:?}"
            )),
        }
    }

    fn within_limits(number: BigDecimal) -> Result<Self, String> {
        let number = number.normalized();
        let places = number.fractional_digit_count();
        if number.is_negative() {
            Err("must not be negative".into())
        } else if places > DECIMAL_PLACES {
            Err(format!(
                "must have at most {DECIMAL_PLACES} decimal places, not {places}"
            ))
        } else if number.digits() as i64 - places > DECIMAL_DIGITS {
            Err(format!(
                "must have at most {DECIMAL_DIGITS} digits before the point"
            ))
        } else {
            Ok(Self(number))
        }
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.write_plain_string(formatter)
    }
}

impl Serialize for Decimal {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.to_string())
    }
}

impl<'de> Deserialize<'de> for Decimal {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // A number is read from its digits as sent, so it never passes through a float.
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        let quoted = serde_json::from_str::<String>(raw.get());
        Self::check(quoted.as_deref().unwrap_or(raw.get())).map_err(D::Error::custom)
    }
}

impl From<&Decimal> for Value {
    fn from(amount: &Decimal) -> Self {
        amount.to_string().into()
    }
}

/// By how much a balance moved: a [`Decimal`] that may be negative.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Delta(BigDecimal);

impl Delta {
    pub(crate) fn stored(text: &str) -> Result<Self> {
        let unreadable =
            |_| Error::unavailable(format!("the stored amount {text:?} is unreadable"));
        Ok(Self(
            text.parse::<BigDecimal>().map_err(unreadable)?.normalized(),
        ))
    }

    pub(crate) fn negated(self) -> Self {
        Self(-self.0)
    }
}

impl Serialize for Delta {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0.to_plain_string())
    }
}

/// The schema of a [`Decimal`] in a request.
pub(crate) struct DecimalInput;

fn text_schema(sign: &str, description: &str) -> ObjectBuilder {
    let digits = format!(r"[0-9]{{1,{DECIMAL_DIGITS}}}(\.[0-9]{{1,{DECIMAL_PLACES}}})?");
    ObjectBuilder::new()
        .schema_type(Type::String)
        .description(Some(description))
        .pattern(Some(format!("^{sign}{digits}$")))
        .examples(["19.99"])
}

super::schema!(
    Decimal,
    text_schema("", "An exact decimal of up to 8 places.")
);
super::schema!(
    Delta,
    text_schema("-?", "An exact decimal, which may be negative.")
);
super::schema!(
    DecimalInput,
    text_schema(
        "",
        "An exact decimal of up to 8 places, as a string or a number."
    )
    .schema_type(SchemaType::from_iter([Type::String, Type::Number]))
    .minimum(Some(0))
);
