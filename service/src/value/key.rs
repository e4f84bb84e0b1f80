//! The `Idempotency-Key` header, which HTTP can spell in several ways.

use super::{Error, Id, Result};
use crate::limits::ID_CHARS;

const SPACES: [char; 2] = [' ', '\t'];

/// The key that the header stands for. `k`, `"k"` and `k, k`, which is how two header lines arrive,
/// are all `k`. Any other comma is part of the key.
pub fn idempotency_key(header: &str) -> Result<Id> {
    let header = header.trim_matches(SPACES);
    if !header.contains([',', '"']) {
        return Id::parse("Idempotency-Key", header);
    }
    let commas = header
        .match_indices(',')
        .map(|(at, _)| at)
        .take(ID_CHARS + 1);
    let repeated = commas.chain([header.len()]).find_map(|end| {
        let first = header[..end].trim_matches(SPACES);
        // A structured field's string is also a JSON string.
        let key = serde_json::from_str(first).unwrap_or_else(|_| first.to_owned());
        (!first.is_empty() && only_repeats(&header[end..], &key)).then_some(key)
    });
    match repeated {
        // Going on makes the key a spelling of itself, so that a reply can give it for a resend.
        Some(key) if key != header => idempotency_key(&key),
        _ if is_list_of_quoted(header) => Err(Error::invalid(
            "Idempotency-Key: has several different keys: send one",
        )),
        _ => Id::parse("Idempotency-Key", header),
    }
}

fn is_list_of_quoted(header: &str) -> bool {
    serde_json::from_str::<Vec<String>>(&format!("[{header}]")).is_ok_and(|keys| keys.len() > 1)
}

/// Whether `rest` is only a comma and `key`, in quotes or not, any number of times.
fn only_repeats(mut rest: &str, key: &str) -> bool {
    let quoted = crate::value::json(&key);
    while let Some(member) = rest.strip_prefix(',') {
        let member = member.trim_start_matches(SPACES);
        match member.strip_prefix(&quoted).or(member.strip_prefix(key)) {
            Some(after) => rest = after.trim_start_matches(SPACES),
            None => return false,
        }
    }
    rest.is_empty()
}
