//! Reads the JSON of a body, or of an import's item, in memory near the size of its text.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{DeserializeOwned, Error as _, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::{Error, Result};

/// A message may quote what was sent, at any length.
const LONGEST_DETAIL: usize = 1000;

/// Reads a JSON object. An error names the field and the cause, and calls the whole `what`.
pub fn read_json<T: DeserializeOwned>(what: &str, text: &str) -> Result<T> {
    let text = match text.trim_ascii_start().chars().next() {
        None => "{}",
        // Text in quotes is the short form of a queue operation.
        Some('{' | '"') => text,
        _ if is_empty_list(text) => "{}",
        // Left to itself, serde would fill a struct from an array.
        Some(first) => {
            return Err(Error::invalid(format!(
                "{what} must be a JSON object, but it starts with {first:?}"
            )));
        }
    };
    let malformed = |cause| format!("{what} is not valid JSON: {cause}");
    let mut reader = serde_json::Deserializer::from_str(text);
    let read = match serde_path_to_error::deserialize(&mut reader) {
        Ok(value) => reader.end().map(|()| value).map_err(malformed),
        // It displays its path, unless that is the root.
        Err(error) if error.inner().is_data() => Err(error.to_string()),
        Err(error) if is_cut_character(error.inner()) => {
            Err(format!("{}: {CUT_CHARACTER}", error.path()))
        }
        Err(error) => Err(malformed(error.into_inner())),
    };
    read.map_err(|detail| Error::invalid(String::from_iter(detail.chars().take(LONGEST_DETAIL))))
}

pub(super) const CUT_CHARACTER: &str =
    "has half of a surrogate pair, as when text is cut in the middle of an emoji";

/// serde_json tells this only by its words, which would leave a caller guessing.
pub(super) fn is_cut_character(error: &serde_json::Error) -> bool {
    error.to_string().contains("hex escape")
}

/// PHP writes an empty object as `[]`.
pub(super) fn is_empty_list(json: &str) -> bool {
    let tokens = json.bytes().filter(|byte| !byte.is_ascii_whitespace());
    tokens.eq(*b"[]")
}

/// Whether it stands for "not given". A form sends `""` for a field that was left alone.
pub(crate) fn is_blank(value: &Value) -> bool {
    value.is_null() || value == ""
}

/// Deserialises an optional field of one plain value. The field also needs `#[serde(default)]`.
pub fn optional<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    let given = Some(scalar(deserializer)?).filter(|value| !is_blank(value));
    let read = given.map(T::deserialize).transpose();
    read.map_err(D::Error::custom)
}

/// The same for `true` or `false`, which a form sends as text.
pub(crate) fn optional_flag<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    match scalar(deserializer)? {
        Value::Bool(flag) => Ok(flag),
        value if value == "true" => Ok(true),
        value if value == "false" || is_blank(&value) => Ok(false),
        other => Err(D::Error::custom(format!(
            "must be true or false, not {}",
            super::describe(&other)
        ))),
    }
}

/// The same for a [`bounded_list`].
pub(crate) fn optional_list<'de, D: Deserializer<'de>, T: Deserialize<'de>, const MOST: usize>(
    deserializer: D,
) -> Result<Option<Vec<T>>, D::Error> {
    deserializer.deserialize_any(OptionalList(BoundedList::<T, MOST>(PhantomData)))
}

struct OptionalList<V>(V);

impl<'de, V: Visitor<'de>> Visitor<'de> for OptionalList<V> {
    type Value = Option<V::Value>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.expecting(formatter)
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<Self::Value, E> {
        match text {
            "" => Ok(None),
            _ => self.0.visit_str(text).map(Some),
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
        self.0.visit_seq(list).map(Some)
    }
}

/// Deserialises what should be one plain value. A list or an object comes back empty: it is going
/// to be refused, and building it could take a hundred times the memory of its text.
pub(super) fn scalar<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Value, D::Error> {
    deserializer.deserialize_any(Scalar)
}

struct Scalar;

macro_rules! keep {
    ($($visit:ident: $type:ty),+) => {
        $(fn $visit<E>(self, value: $type) -> Result<Value, E> {
            Ok(value.into())
        })+
    };
}

impl<'de> Visitor<'de> for Scalar {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a value")
    }

    keep!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Value, A::Error> {
        IgnoredAny
            .visit_seq(items)
            .map(|_| Value::Array(Vec::new()))
    }

    fn visit_map<A: MapAccess<'de>>(self, members: A) -> Result<Value, A::Error> {
        IgnoredAny.visit_map(members).map(|_| Map::new().into())
    }
}

/// Deserialises a list of 1 to `MOST` items. Any more are counted, and not kept.
pub fn bounded_list<'de, D: Deserializer<'de>, T: Deserialize<'de>, const MOST: usize>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    deserializer.deserialize_seq(BoundedList::<T, MOST>(PhantomData))
}

struct BoundedList<T, const MOST: usize>(PhantomData<T>);

impl<'de, T: Deserialize<'de>, const MOST: usize> Visitor<'de> for BoundedList<T, MOST> {
    type Value = Vec<T>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Vec<T>, A::Error> {
        let mut items = Vec::new();
        while items.len() < MOST
            && let Some(item) = list.next_element()?
        {
            items.push(item);
        }
        let mut count = items.len();
        while count >= MOST && list.next_element::<IgnoredAny>()?.is_some() {
            count += 1;
        }
        if !(1..=MOST).contains(&count) {
            return Err(A::Error::custom(format!(
                "must have from 1 to {MOST} entries, not {count}"
            )));
        }
        Ok(items)
    }
}
