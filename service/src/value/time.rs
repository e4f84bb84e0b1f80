use std::fmt;
use std::ops::RangeInclusive;

use chrono::{DateTime, FixedOffset, NaiveDate, SecondsFormat};
use fencepost::sql::Value;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::openapi::{KnownFormat, ObjectBuilder, SchemaFormat, Type};

/// The years 0001 to 9999, which RFC 3339 can write and every date library can read.
const WRITABLE_MS: RangeInclusive<i64> = -62_135_596_800_000..=253_402_300_799_999;
const EXAMPLE: &str = "2030-01-31T09:30:00Z";

/// An instant, kept to the millisecond and written in UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(i64);

impl Time {
    /// The instant that is `ms` milliseconds after the Unix epoch.
    pub const fn from_ms(ms: i64) -> Self {
        Self(ms)
    }

    /// Milliseconds since the Unix epoch.
    pub fn ms(self) -> i64 {
        self.0
    }

    pub(crate) fn plus_seconds(self, seconds: i64) -> Self {
        Self(self.0 + seconds * 1000)
    }

    fn check(text: &str) -> Result<Self, String> {
        let text = restore_separators(without_annotations(text.trim()));
        match read(&text).map(|time| time.timestamp_millis()) {
            Some(ms) if WRITABLE_MS.contains(&ms) => Ok(Self(ms)),
            Some(_) => Err("must be within the years 0001 to 9999 in UTC".into()),
            None if read(&format!("{text}Z")).is_some() => {
                Err("has no offset from UTC: end it with Z, or with one such as +09:00".into())
            }
            None if NaiveDate::parse_from_str(&text, "%Y-%m-%d").is_ok() => Err(format!(
                "is a date with no time of day and no offset: write it like {EXAMPLE}"
            )),
            None => Err(format!(
                "must be a real date and time in RFC 3339, such as {EXAMPLE}"
            )),
        }
    }
}

/// Java and Temporal add the zone or the calendar in brackets, as RFC 9557 allows. The offset has
/// fixed the instant already.
fn without_annotations(text: &str) -> &str {
    match text.split_once('[') {
        Some((time, annotations)) if annotations.ends_with(']') => time,
        _ => text,
    }
}

/// People write a space for the `T` and before the offset, and a query string turns `+` into one.
fn restore_separators(text: &str) -> String {
    let mut text = text.to_ascii_uppercase();
    if text.find(' ') == Some("2030-01-31".len()) {
        text = text.replacen(' ', "T", 1);
    }
    match text.rsplit_once(' ') {
        Some((time, offset)) if offset.starts_with(|first: char| first.is_ascii_digit()) => {
            format!("{}+{offset}", time.trim_end())
        }
        _ => text,
    }
}

/// RFC 3339, and the ISO 8601 that other programs write: no seconds, `+0900`, `+09`.
fn read(text: &str) -> Option<DateTime<FixedOffset>> {
    // chrono would take "30-01-31" for the year 30.
    text.find('-').filter(|digits| *digits == 4)?;
    ["%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%dT%H:%M%#z"]
        .iter()
        .find_map(|format| DateTime::parse_from_str(text, format).ok())
}

impl fmt::Display for Time {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let time = DateTime::from_timestamp_millis(self.0).unwrap_or_default();
        formatter.write_str(&time.to_rfc3339_opts(SecondsFormat::Millis, true))
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.to_string())
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        super::from_text(deserializer, Self::check)
    }
}

impl From<Time> for Value {
    fn from(time: Time) -> Self {
        time.0.into()
    }
}

super::schema!(
    Time,
    ObjectBuilder::new()
        .schema_type(Type::String)
        .format(Some(SchemaFormat::KnownFormat(KnownFormat::DateTime)))
        .description(Some(
            "RFC 3339 with an offset, kept to the millisecond. Replies are in UTC."
        ))
        .examples([EXAMPLE])
);
