//! A `curl` command for an operation, made up from its schemas.

use serde_json::Value;

use super::html::items;
use super::schema::{Field, Schema};

/// A longer body has a line for each field.
const LONGEST_LINE: usize = 60;

/// An example has the required fields, and the optional ones that are named here.
const SAMPLES: &[(&str, &str)] = &[
    ("account", r#""ann""#),
    ("body", r#"{"quantity": 1}"#),
    ("capacity", "8"),
    ("customer", r#""ann""#),
    ("end", r#""2030-01-31T10:30:00Z""#),
    ("from", r#""2030-01-31T00:00:00Z""#),
    ("id", r#""ann""#),
    ("if_available", "true"),
    ("lease", r#""'"$LEASE"'""#),
    ("lines", r#"[{"sku": "tea", "quantity": 2}]"#),
    ("method", r#""POST""#),
    ("name", r#""nightly-report""#),
    ("reference", r#""order-17""#),
    ("resource", r#""room-1""#),
    ("seats", "1"),
    ("sku", r#""tea""#),
    ("start", r#""2030-01-31T09:30:00Z""#),
    (
        "steps",
        r#"[
      {"op": "withdraw", "id": "ann", "amount": "5.00"},
      {"op": "deposit", "id": "ben", "amount": "5.00"}
    ]"#,
    ),
    ("strategy", r#""batched""#),
    ("symbol", r#""GOLD""#),
    ("to", r#""2030-02-01T00:00:00Z""#),
    ("ttl_seconds", "600"),
];

/// `None` if the schemas do not say enough to make one.
pub fn curl(types: &Value, method: &str, path: &str, operation: &Value) -> Option<String> {
    let parameters = |place| Field::parameters(types, operation, place);
    let mut target = path.to_owned();
    for field in parameters("path") {
        // Most ids come from an earlier reply.
        let value = match field.name {
            "id" => "$ID".into(),
            _ => sample(&field)?,
        };
        target = target.replace(&format!("{{{}}}", field.name), value.trim_matches('"'));
    }
    for field in parameters("query").iter().filter(|it| is_shown(it)) {
        let separator = if target.contains('?') { "&" } else { "?" };
        let value = sample(field)?;
        target.extend([
            separator,
            field.name,
            "=",
            value.trim_matches(['[', '"', ']']),
        ]);
    }
    let mut lines = vec![match method {
        "GET" => format!("curl \"$FENCEPOST_URL{target}\""),
        _ => format!("curl -X {method} \"$FENCEPOST_URL{target}\""),
    }];
    if !items(&operation["security"]).is_empty() {
        lines.push("-H \"Authorization: Bearer $TOKEN\"".into());
    }
    if !parameters("header").is_empty() {
        lines.push("-H \"Idempotency-Key: $KEY\"".into());
    }
    if let Some(body) = Schema::of_body(types, &operation["requestBody"]) {
        let members = members(body)?;
        lines.push(match members.join(", ") {
            line if line.len() <= LONGEST_LINE => format!("-d '{{{line}}}'"),
            _ => format!("-d '{{\n    {}\n  }}'", members.join(",\n    ")),
        });
    }
    Some(lines.join(" \\\n  "))
}

fn by_name(name: &str) -> Option<&'static str> {
    SAMPLES.iter().find(|it| it.0 == name).map(|it| it.1)
}

fn is_shown(field: &Field) -> bool {
    field.is_required || by_name(field.name).is_some()
}

fn members(object: Schema) -> Option<Vec<String>> {
    object.json.get("properties")?;
    let mut members = Vec::new();
    for field in object.fields().iter().filter(|it| is_shown(it)) {
        members.push(format!("\"{}\": {}", field.name, sample(field)?));
    }
    Some(members)
}

fn sample(field: &Field) -> Option<String> {
    match (by_name(field.name), field.schema.item()) {
        (Some(one), Some(_)) if !one.starts_with('[') => Some(format!("[{one}]")),
        (Some(json), _) => Some(json.into()),
        (None, _) => by_type(field.schema),
    }
}

fn by_type(schema: Schema) -> Option<String> {
    let json = schema.json;
    let stated = [&json["example"], &json["examples"][0], &json["enum"][0]];
    if let Some(stated) = stated.iter().find(|it| !it.is_null()) {
        return Some(stated.to_string());
    }
    Some(match *schema.kinds().first()? {
        "array" => format!("[{}]", by_type(schema.item()?)?),
        "object" => format!("{{{}}}", members(schema)?.join(", ")),
        "integer" => json["minimum"].as_u64().unwrap_or(0).max(1).to_string(),
        "boolean" => "true".into(),
        "string" => r#""example""#.into(),
        _ => return None,
    })
}
