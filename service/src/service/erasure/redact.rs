//! Takes the customer and the metadata of some reservations out of stored JSON. The rest keeps its
//! text, since other reservations' metadata must come back exactly as it was given.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::value::{Id, Result};

/// Any reply, or the data of any event.
#[derive(Deserialize)]
struct Object<'a> {
    id: Option<String>,
    #[serde(borrow)]
    customer: Option<&'a RawValue>,
    #[serde(borrow)]
    metadata: Option<&'a RawValue>,
    /// A transaction's.
    #[serde(borrow, default)]
    results: Vec<Object<'a>>,
}

pub fn reply(json: &str, reservations: &BTreeSet<Id>) -> Result<String> {
    let mut reply: Object = serde_json::from_str(json)?;
    let mut objects = std::mem::take(&mut reply.results);
    objects.push(reply);
    Ok(redact(json, objects, reservations))
}

pub fn events(json: &str, reservations: &BTreeSet<Id>) -> Result<String> {
    let events: Vec<(IgnoredAny, IgnoredAny, Object)> = serde_json::from_str(json)?;
    let objects = events.into_iter().map(|(.., data)| data).collect();
    Ok(redact(json, objects, reservations))
}

/// `objects` borrow from `json`, in order. A reservation has its customer before its metadata.
fn redact(json: &str, objects: Vec<Object>, reservations: &BTreeSet<Id>) -> String {
    let (mut redacted, mut kept_until) = (String::new(), 0);
    for object in objects {
        let is_erased = |id: String| reservations.contains(&Id::trusted(&id));
        if object.customer.is_none() || !object.id.is_some_and(is_erased) {
            continue;
        }
        for value in object.customer.into_iter().chain(object.metadata) {
            let start = value.get().as_ptr().addr() - json.as_ptr().addr();
            redacted.extend([&json[kept_until..start], "null"]);
            kept_until = start + value.get().len();
        }
    }
    redacted + &json[kept_until..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_named_reservations_change() {
        let ann = r#"{"id":"a","customer":"änn","metadata":{"id":"b"},"expires_at":null}"#;
        let gone = r#"{"id":"a","customer":null,"metadata":null,"expires_at":null}"#;
        let others =
            r#"{"id":"b","customer":"bo","metadata":{ "id":"a","customer":1.50 }},{"id":"a"}"#;
        let erased = BTreeSet::from([Id::trusted("a")]);
        let results = |own| format!(r#"{{"results":[{own},{others},{own}]}}"#);
        assert_eq!(reply(&results(ann), &erased).unwrap(), results(gone));
        assert_eq!(reply(ann, &erased).unwrap(), gone);
        let list = |own| format!(r#"[["stock.changed",1,{{"sku":"a"}}],["x",2,{own}]]"#);
        assert_eq!(events(&list(ann), &erased).unwrap(), list(gone));
    }
}
