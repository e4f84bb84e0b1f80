//! Turns bodies and query strings into types, with errors that name the field and the cause.

use std::borrow::Cow;
use std::fmt::Display;

use fencepost_service::{Error, Result};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde::de::value::{Error as ValueError, StrDeserializer};
use serde_path_to_error::Error as PathError;

const LONGEST_DETAIL: usize = 1000;

/// A body or a query that must hold no field.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Nothing {}

/// Reads a JSON object, whatever the declared content type. No body at all counts as `{}`.
pub fn json<T: DeserializeOwned>(body: &str) -> Result<T> {
    let body = body.trim_start_matches('\u{feff}');
    let body = match body.trim_ascii_start().chars().next() {
        None => "{}",
        // Text in quotes is the short form of a queue operation.
        Some('{' | '"') => body,
        // Left to itself, serde would fill a struct from an array.
        Some(first) => {
            return Err(Error::invalid(format!(
                "the body must be a JSON object, but it starts with {first:?}"
            )));
        }
    };
    let mut reader = serde_json::Deserializer::from_str(body);
    let value = serde_path_to_error::deserialize(&mut reader).map_err(json_error)?;
    reader.end().map_err(|error| malformed(&error))?;
    Ok(value)
}

/// Reads a query string.
pub fn query<T: DeserializeOwned>(query: &str) -> Result<T> {
    decode("the query", query)?;
    let reader = serde_urlencoded::Deserializer::new(form_urlencoded::parse(query.as_bytes()));
    serde_path_to_error::deserialize(reader).map_err(|error| named(&error))
}

/// Reads the path parameter called `name` from its percent-encoded form.
pub fn segment<T: DeserializeOwned>(name: &str, encoded: &str) -> Result<T> {
    field(name, &decode(name, encoded)?)
}

/// Reads a header by the rules of its type.
pub fn header<T: DeserializeOwned>(name: &str, text: &str) -> Result<T> {
    // The host has replaced each byte that is not UTF-8, which can make two values one.
    if text.contains(char::REPLACEMENT_CHARACTER) {
        return Err(Error::invalid(format!("{name}: must be ASCII or UTF-8")));
    }
    field(name, text)
}

fn decode<'a>(name: &str, encoded: &'a str) -> Result<Cow<'a, str>> {
    percent_decode_str(encoded)
        .decode_utf8()
        .map_err(|_| Error::invalid(format!("{name}: is not percent-encoded UTF-8")))
}

fn field<T: DeserializeOwned>(name: &str, text: &str) -> Result<T> {
    T::deserialize(StrDeserializer::<ValueError>::new(text))
        .map_err(|error| Error::invalid(format!("{name}: {error}")))
}

fn json_error(error: PathError<serde_json::Error>) -> Error {
    if error.inner().is_data() {
        named(&error)
    } else {
        malformed(error.inner())
    }
}

fn malformed(cause: &dyn Display) -> Error {
    Error::invalid(format!("the body is not valid JSON: {cause}"))
}

/// An error displays its path, unless it is at the root.
fn named(error: &dyn Display) -> Error {
    // It may quote what was sent, at any length.
    Error::invalid(
        error
            .to_string()
            .chars()
            .take(LONGEST_DETAIL)
            .collect::<String>(),
    )
}
