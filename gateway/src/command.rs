//! Reads commands out of JSON bodies and URLs.

use percent_encoding::percent_decode_str;
use serde_json::value::RawValue;

use crate::failure::Failure;

/// A command's name, then its arguments.
pub type Command = Vec<Vec<u8>>;

pub fn from_json(body: &[u8]) -> Result<Command, Failure> {
    let items = serde_json::from_slice(without_byte_order_mark(body))
        .map_err(|error| malformed(r#"a command such as ["GET","key"]"#, &error))?;
    arguments(items)
}

pub fn list_from_json(body: &[u8]) -> Result<Vec<Command>, Failure> {
    let commands: Vec<Vec<&RawValue>> = serde_json::from_slice(without_byte_order_mark(body))
        .map_err(|error| malformed(r#"a list of commands such as [["GET","key"]]"#, &error))?;
    if commands.is_empty() {
        return Err(Failure::refused("ERR the list of commands is empty"));
    }
    commands.into_iter().map(arguments).collect()
}

/// The path's segments, then the body if there is one, then the query's names and values.
pub fn from_url(path: &str, body: &[u8], query: &str) -> Command {
    let mut command = segments(path);
    if !body.is_empty() {
        command.push(body.to_vec());
    }
    for (name, value) in form_urlencoded::parse(query.as_bytes()) {
        if name != "_token" {
            command.push(name.as_bytes().to_vec());
            command.extend((!value.is_empty()).then(|| value.as_bytes().to_vec()));
        }
    }
    command
}

pub fn segments(path: &str) -> Vec<Vec<u8>> {
    path.split('/')
        .map(|segment| percent_decode_str(segment).collect())
        .collect()
}

fn arguments(items: Vec<&RawValue>) -> Result<Command, Failure> {
    items.into_iter().map(argument).collect()
}

/// Numbers go on as they were written, so that none is rounded.
fn argument(item: &RawValue) -> Result<Vec<u8>, Failure> {
    let json = item.get();
    match json.as_bytes().first() {
        Some(b'"') => serde_json::from_str(json)
            .map(String::into_bytes)
            .map_err(|error| malformed("Unicode text", &error)),
        Some(b'[' | b'{' | b'n') => Err(Failure::refused(
            "ERR unsupported arg type: an argument is a string, a number or a boolean",
        )),
        _ => Ok(json.into()),
    }
}

fn without_byte_order_mark(body: &[u8]) -> &[u8] {
    body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body)
}

fn malformed(expected: &str, error: &serde_json::Error) -> Failure {
    Failure::refused(format!("ERR the body is not {expected}: {error}"))
}
