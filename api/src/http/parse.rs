//! Turns bodies and query strings into types, with errors that name the field and the cause.

use std::borrow::Cow;

use axum::http::uri::PathAndQuery;
use axum::http::{HeaderMap, Uri};
use fencepost_service::{Error, Id, Result, read_json};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde::de::value::{Error as ValueError, StrDeserializer};

/// A message may quote what was sent, at any length.
const LONGEST_DETAIL: usize = 1000;

/// A body or a query that must hold no field.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Nothing {}

/// Reads a JSON object, whatever the declared content type. No body at all counts as `{}`.
pub fn json<T: DeserializeOwned>(body: &str) -> Result<T> {
    read_json("the body", body.trim_start_matches('\u{feff}'))
}

/// Reads a query string.
pub fn query<T: DeserializeOwned>(query: &str) -> Result<T> {
    decode("the query", query)?;
    let mut pairs = form_urlencoded::parse(query.as_bytes());
    let reader = serde_urlencoded::Deserializer::new(pairs);
    serde_path_to_error::deserialize(reader).map_err(|error| {
        let (name, detail) = (error.path().to_string(), error.to_string());
        // Taking a blank filter for none would show one customer the reservations of all.
        let is_blank = pairs.any(|(other, value)| other == name && value.is_empty());
        match is_blank && !detail.contains("unknown field") {
            true => blank(&name),
            false => Error::invalid(String::from_iter(detail.chars().take(LONGEST_DETAIL))),
        }
    })
}

/// Reads a query string in which `name` may be repeated: those identifiers, and the other parameters.
pub fn query_with_list<T: DeserializeOwned>(text: &str, name: &str) -> Result<(Vec<Id>, T)> {
    let (list, rest) = take_list(text, name)?;
    let rest = query(&rest).map_err(|error| {
        // `T` has not heard of it, and would leave it out of the choices.
        let choices = format!("expected one of `{name}`, ");
        Error::invalid(error.detail.replacen("expected one of ", &choices, 1))
    })?;
    Ok((list, rest))
}

fn take_list(query: &str, name: &str) -> Result<(Vec<Id>, String)> {
    decode("the query", query)?;
    let (mut list, mut rest) = (Vec::new(), Vec::new());
    for pair in query.split('&') {
        match form_urlencoded::parse(pair.as_bytes()).next() {
            Some((key, value)) if key == name && value.is_empty() => return Err(blank(name)),
            Some((key, value)) if key == name => list.push(Id::parse(name, &value)?),
            // As PHP, axios and jQuery write a list.
            Some((key, _)) if key.split_once('[').is_some_and(|(stem, _)| stem == name) => {
                return Err(Error::invalid(format!(
                    "{name}: takes no brackets: repeat it, as in {name}=A&{name}=B"
                )));
            }
            _ => rest.push(pair),
        }
    }
    Ok((list, rest.join("&")))
}

fn blank(name: &str) -> Error {
    Error::invalid(format!(
        "{name}: is blank: give it a value, or leave it out of the query"
    ))
}

/// Reads the path parameter called `name` from its percent-encoded form.
pub fn segment<T: DeserializeOwned>(name: &str, encoded: &str) -> Result<T> {
    T::deserialize(StrDeserializer::<ValueError>::new(&decode(name, encoded)?))
        .map_err(|error| Error::invalid(format!("{name}: {error}")))
}

/// The header `Idempotency-Key` as it is spelled, and the key that it stands for.
pub fn idempotency_key(headers: &HeaderMap) -> Result<Option<(String, Id)>> {
    let lines = headers.get_all("idempotency-key").into_iter();
    let header = match &*Vec::from_iter(lines.map(|line| line.as_bytes())) {
        [] => return Ok(None),
        lines => String::from_utf8_lossy(&lines.join(&b", "[..])).into_owned(),
    };
    // A Worker's host has already replaced each byte that is not UTF-8, which can make two values one.
    if header.contains(char::REPLACEMENT_CHARACTER) {
        return Err(Error::invalid("Idempotency-Key: must be ASCII or UTF-8"));
    }
    let key = fencepost_service::idempotency_key(&header)?;
    Ok(Some((header, key)))
}

/// A path with its query, in which what a URI cannot hold may still be unescaped.
pub fn target(text: &str) -> Result<Uri> {
    const UNFIT: &AsciiSet = &CONTROLS
        .add(b' ')
        .add(b'"')
        .add(b'#')
        .add(b'<')
        .add(b'>')
        .add(b'`');
    let target = PathAndQuery::try_from(utf8_percent_encode(text, UNFIT).to_string());
    let target = target.map_err(|cause| Error::invalid(format!("the path: {cause}")))?;
    Ok(target.into())
}

fn decode<'a>(name: &str, encoded: &'a str) -> Result<Cow<'a, str>> {
    percent_decode_str(encoded)
        .decode_utf8()
        .map_err(|_| Error::invalid(format!("{name}: is not percent-encoded UTF-8")))
}
