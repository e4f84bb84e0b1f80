//! The OpenAPI document as one HTML page, with no script and nothing fetched from elsewhere.

use serde_json::Value;

const STYLE: &str = include_str!("style.css");

pub fn render(document: &Value) -> String {
    let title = prose(&document["info"]["title"]);
    let description = prose(&document["info"]["description"]);
    let tags: Vec<_> = items(&document["tags"])
        .filter_map(|tag| tag["name"].as_str())
        .collect();
    let links = concat(&tags, |tag| format!("<a href='#{tag}'>{tag}</a>"));
    let sections = concat(&tags, |tag| section(document, tag));
    let types = concat(members(&document["components"]["schemas"]), named_type);
    format!(
        "<!doctype html><html lang='en'><meta charset='utf-8'>\
         <meta name='viewport' content='width=device-width, initial-scale=1'>\
         <link rel='icon' href='data:,'><title>{title}</title><style>{STYLE}</style>\
         <main><h1>{title}</h1><p>{description}</p>\
         <nav>{links}<a href='#Types'>Types</a><a href='/openapi.json'>openapi.json</a></nav>\
         {sections}<h2 id='Types'>Types</h2>{types}</main></html>"
    )
}

fn section(document: &Value, tag: &str) -> String {
    let routes = concat(members(&document["paths"]), |(path, methods)| {
        let tagged = members(methods).filter(|(_, operation)| operation["tags"][0] == tag);
        concat(tagged, |(method, operation)| route(method, path, operation))
    });
    format!("<h2 id='{tag}'>{tag}</h2>{routes}")
}

fn route(method: &str, path: &str, operation: &Value) -> String {
    let parameters = concat(items(&operation["parameters"]), |parameter| {
        let name = format!(
            "<code>{}</code> <small>{}</small>",
            prose(&parameter["name"]),
            prose(&parameter["in"])
        );
        row(&name, &parameter["schema"], parameter)
    });
    let body = concat(content(&operation["requestBody"]), |schema| {
        row("JSON", schema, &Value::Null)
    });
    let replies = concat(members(&operation["responses"]), |(status, reply)| {
        row(status, content(reply).unwrap_or(&Value::Null), reply)
    });
    format!(
        "<details><summary><code><b>{}</b> {path}</code> <span>{}</span></summary>\
         <p>{}</p>{}{}{}</details>",
        method.to_ascii_uppercase(),
        prose(&operation["summary"]),
        prose(&operation["description"]),
        table("Parameters", &parameters),
        table("Body", &body),
        table("Replies", &replies),
    )
}

fn named_type((name, schema): (&String, &Value)) -> String {
    let fields = fields(schema);
    let bases = items(&schema["allOf"]).filter(|part| part.get("$ref").is_some());
    let bases = concat(bases, |base| {
        format!("<p><small>{}, with:</small></p>", shape(base))
    });
    // Choices that have no names of their own are spelled out.
    let choices = concat(items(&schema["oneOf"]), |choice| {
        match self::fields(choice) {
            fields if fields.is_empty() => fields,
            fields => format!("<p><small>One choice:</small></p><table>{fields}</table>"),
        }
    });
    let shape = match (fields.is_empty(), choices.is_empty()) {
        (false, _) => format!("{bases}<table>{fields}</table>"),
        (true, false) => choices,
        (true, true) => format!("<p><small>{}</small></p>", shape(schema)),
    };
    let description = prose(&schema["description"]);
    format!("<h3 id='type-{name}'>{name}</h3><p>{description}</p>{shape}")
}

fn fields(schema: &Value) -> String {
    let own = concat(members(&schema["properties"]), |(name, field)| {
        let required = items(&schema["required"]).any(|required| required == name);
        let note = if required {
            ""
        } else {
            " <small>optional</small>"
        };
        // An optional field of a named type has its description beside the reference.
        let described = items(&field["oneOf"]).find(|choice| choice.get("description").is_some());
        row(
            &format!("<code>{name}</code>{note}"),
            field,
            described.unwrap_or(field),
        )
    });
    own + &concat(items(&schema["allOf"]), fields)
}

/// A schema in a few words, with links to the types that it names.
fn shape(schema: &Value) -> String {
    let joined = |key: &str, separator: &str, show: fn(&Value) -> String| {
        let parts: Vec<_> = items(&schema[key]).map(show).collect();
        (!parts.is_empty()).then(|| parts.join(separator))
    };
    if let Some(name) = schema["$ref"].as_str().and_then(|to| to.rsplit('/').next()) {
        return format!("<a href='#type-{name}'>{name}</a>");
    }
    let kind = joined("enum", " | ", prose)
        .or_else(|| joined("oneOf", " or ", shape))
        .or_else(|| joined("anyOf", " or ", shape))
        .or_else(|| joined("allOf", " with ", shape))
        .or_else(|| {
            schema
                .get("items")
                .map(|item| format!("list of {}", shape(item)))
        })
        .or_else(|| joined("type", " or ", prose))
        .unwrap_or_else(|| prose(&schema["type"]));
    let bounds = [
        ("minimum", "from", ""),
        ("maximum", "up to", ""),
        ("maxLength", "up to", " characters"),
        ("maxItems", "up to", " items"),
    ];
    kind + &concat(bounds, |(key, lead, unit)| {
        concat(schema.get(key), |bound| format!(", {lead} {bound}{unit}"))
    })
}

fn content(message: &Value) -> Option<&Value> {
    members(&message["content"])
        .next()
        .map(|(_, media)| &media["schema"])
}

fn row(heading: &str, schema: &Value, described: &Value) -> String {
    format!(
        "<tr><th scope='row'>{heading}<td>{}<td>{}",
        shape(schema),
        prose(&described["description"])
    )
}

fn table(heading: &str, rows: &str) -> String {
    if rows.is_empty() {
        return String::new();
    }
    format!("<h3>{heading}</h3><table>{rows}</table>")
}

/// Escaped text, with what stands between backticks set as code.
fn prose(text: &Value) -> String {
    let escaped = text
        .as_str()
        .unwrap_or_default()
        .replace('&', "&amp;")
        .replace('<', "&lt;");
    concat(escaped.split('`').enumerate(), |(index, part)| {
        match index % 2 {
            0 => part.to_owned(),
            _ => format!("<code>{part}</code>"),
        }
    })
}

fn concat<T>(parts: impl IntoIterator<Item = T>, show: impl FnMut(T) -> String) -> String {
    parts.into_iter().map(show).collect()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn members(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}
