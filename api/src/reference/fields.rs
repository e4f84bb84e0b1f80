//! A schema on the page: its fields, each with its type, and with its own fields beneath it.

use super::html::{items, paragraph, prose, text};
use super::schema::{Field, Schema};

/// It ends the descent into a type that holds itself.
const DEEPEST: usize = 6;
/// A larger bound is that of JSON's numbers, which the page states once.
const LARGEST_BOUND: u64 = 1 << 52;

/// A request's or a reply's body.
pub fn body(schema: Schema) -> String {
    let about = paragraph(&schema.json["description"]);
    match inside(schema, 0) {
        inside if inside.is_empty() => format!("{about}<p class='type'>{}</p>", kind(schema)),
        inside => about + &inside,
    }
}

pub fn list(fields: &[Field]) -> String {
    list_at(fields, 0)
}

/// A schema's type in a few words, with its bounds.
pub fn kind(schema: Schema) -> String {
    let (json, kinds) = (schema.json, schema.kinds());
    let choices = items(&json["enum"]).iter();
    let choices = Vec::from_iter(choices.map(|it| format!("<code>{}</code>", prose(it))));
    let mut words = match schema.item() {
        Some(item) if kinds == ["object"] => format!("map of names to {}", name_or_kind(item)),
        Some(item) => format!("list of {}", name_or_kind(item)),
        None if !choices.is_empty() => choices.join(" | "),
        None if kinds.is_empty() => "any JSON".into(),
        None => kinds.join(" or "),
    };
    for (least, most, unit) in [
        ("minimum", "maximum", ""),
        ("minLength", "maxLength", " characters"),
        ("minItems", "maxItems", " items"),
    ] {
        let bound = |key| json[key].as_u64().filter(|it| *it < LARGEST_BOUND);
        words += &match (bound(least).map(with_commas), bound(most).map(with_commas)) {
            (Some(least), Some(most)) => format!(", {least} to {most}{unit}"),
            (Some(least), None) => format!(", {least} or more{unit}"),
            (None, Some(most)) => format!(", up to {most}{unit}"),
            (None, None) => continue,
        };
    }
    if let Some(default) = json.get("default") {
        words += &format!(" ({default} unless given)");
    }
    words
}

fn with_commas(number: u64) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", with_commas(thousands), number % 1000),
    }
}

fn name_or_kind(schema: Schema) -> String {
    let name = schema.name;
    if schema.is_value() {
        format!("<a href='#type-{name}'>{name}</a>")
    } else if !name.is_empty() && matches!(schema.kinds()[..], [] | ["object"]) {
        name.into()
    } else {
        kind(schema)
    }
}

fn list_at(fields: &[Field], depth: usize) -> String {
    let mut html = String::new();
    for &Field {
        name,
        schema,
        is_required,
    } in fields
    {
        let absence = match (is_required, schema.is_nullable) {
            (false, _) => ", optional",
            (true, true) => " or null",
            (true, false) => "",
        };
        // A value has its own entry, and a union is described above its choices.
        let is_described = schema.note.is_string() || schema.is_value();
        let about = match is_described || !schema.choices().is_empty() {
            true => schema.note,
            false => &schema.json["description"],
        };
        html += &format!(
            "<li><code>{name}</code> <span class='type'>{}{absence}</span>{}{}</li>",
            name_or_kind(schema),
            paragraph(about),
            inside(schema.item().unwrap_or(schema), depth + 1),
        );
    }
    match html.is_empty() {
        true => html,
        false => format!("<ul class='fields'>{html}</ul>"),
    }
}

/// An object's fields, or a union's choices.
fn inside(schema: Schema, depth: usize) -> String {
    if depth > DEEPEST {
        return String::new();
    }
    let mut choices = String::new();
    for choice in schema.choices() {
        // A step is known by its `op`, and not by the name of its schema.
        let tag = text(&schema.json["discriminator"]["propertyName"]);
        let label = match choice.json["properties"][tag]["enum"].get(0) {
            Some(tag) => format!("<code>{}</code>", text(tag)),
            None => name_or_kind(choice),
        };
        choices += &format!(
            "<details><summary>{label}</summary>{}{}</details>",
            paragraph(&choice.json["description"]),
            inside(choice, depth + 1),
        );
    }
    if choices.is_empty() {
        return list_at(&schema.fields(), depth);
    }
    let about = prose(&schema.json["description"]);
    format!("<div class='choices'><p>{about} One of:</p>{choices}</div>")
}
