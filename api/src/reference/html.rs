//! Text and JSON as pieces of a page.

use serde_json::Value;

pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}

/// Escaped text, with what stands between backticks set as code.
pub fn prose(text: &Value) -> String {
    let mut html = String::new();
    for (index, part) in escape(self::text(text)).split('`').enumerate() {
        match index % 2 {
            0 => html += part,
            _ => html.extend(["<code>", part, "</code>"]),
        }
    }
    html
}

/// Nothing, if there is no text.
pub fn paragraph(text: &Value) -> String {
    match prose(text) {
        html if html.is_empty() => html,
        html => format!("<p>{html}</p>"),
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn members(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}
