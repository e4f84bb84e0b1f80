//! The OpenAPI document as one HTML page, with no script and nothing fetched from elsewhere.

use serde_json::Value;

use super::html::{escape, members, paragraph, prose, text};
use super::schema::{Field, Schema};
use super::{example, fields, openapi};
use crate::route::{Group, Route};

const STYLE: &str = include_str!("style.css");
const GUIDE: &str = include_str!("guide.html");

/// Only the Worker serves the lab.
const WAY_BACK: &str = match cfg!(target_family = "wasm") {
    true => "<a href='/'>← Lab</a>",
    false => "",
};

/// The table gives the routes their order, which the document does not keep.
pub fn render(table: &[Group]) -> String {
    let document = openapi::document(table);
    let (info, types) = (&document["info"], &document["components"]["schemas"]);
    let (mut links, mut sections) = (String::new(), String::new());
    for Group { name, routes } in table {
        let id = name.replace(' ', "-");
        links += &format!("<a href='#{id}'>{name}</a>");
        sections += &format!("<h2 id='{id}'>{name}</h2>");
        for Route { method, path, .. } in routes.iter().map(|it| &**it) {
            let operation = &document["paths"][path][method.to_ascii_lowercase()];
            sections += &route(types, method, path, operation);
        }
    }
    let (title, version) = (text(&info["title"]), text(&info["version"]));
    let about = text(&info["summary"]);
    let (errors, values) = (errors(types), values(types));
    format!(
        "<!doctype html><html lang='en'><meta charset='utf-8'>\
         <meta name='viewport' content='width=device-width, initial-scale=1'>\
         <link rel='icon' href='data:,'><title>{title}</title><style>{STYLE}</style>\
         <header>{WAY_BACK}<b>{title} <small>{version}</small></b><a href='#contents'>Contents</a></header>\
         <nav id='contents' aria-label='Contents'>\
         <div><a href=#token>The token</a><a href=#checkout>A checkout</a>\
         <a href=#requests>Requests</a><a href=#repeating>Repeating a write</a></div>\
         <div>{links}</div><div><a href='#errors'>Errors</a><a href='#values'>Values</a>\
         <a href='/openapi.json'>openapi.json</a></div></nav>\
         <main><h1>Reference</h1><p>{about}</p>{GUIDE}{sections}\
         <h2 id='errors'>Errors</h2>{errors}<h2 id='values'>Values</h2>{values}</main></html>"
    )
}

fn route(types: &Value, method: &str, path: &str, operation: &Value) -> String {
    let name = text(&operation["operationId"]);
    let mut html = format!(
        "<details class='route'><summary><code><b>{method}</b> {path}</code> <span>{}</span>\
         </summary><div id='{name}'>{}<p class='type'>Operation <code>{name}</code>. {}</p>",
        prose(&operation["summary"]),
        paragraph(&operation["description"]),
        prose(&operation["x-access"]),
    );
    if let Some(command) = example::curl(types, method, path, operation) {
        html += &format!("<pre tabindex='0'>{}</pre>", escape(&command));
    }
    for (place, heading) in [("path", "Path"), ("query", "Query"), ("header", "Headers")] {
        let list = fields::list(&Field::parameters(types, operation, place));
        if !list.is_empty() {
            html += &format!("<h3>{heading}</h3>{list}");
        }
    }
    if let Some(body) = Schema::of_body(types, &operation["requestBody"]) {
        html += &format!("<h3>Body</h3>{}", fields::body(body));
    }
    let (mut refusals, mut failures) = (String::new(), Vec::new());
    for (status, reply) in members(&operation["responses"]) {
        let Some(body) = Schema::of_body(types, reply) else {
            continue;
        };
        if status.starts_with('2') {
            html += &format!("<h3>Reply: {status}</h3>{}", fields::body(body));
            continue;
        }
        let problems = body.choices().into_iter().chain([body]);
        for problem in problems.filter_map(Problem::read) {
            let link = format!("<a href='#{0}'><code>{0}</code></a>", problem.code);
            // Nearly every route has the other statuses.
            if matches!(problem.status, 404 | 409 | 410) {
                let meaning = paragraph(problem.meaning);
                refusals += &format!("<li>{link} <span class='type'>{status}</span>{meaning}</li>");
            } else {
                failures.push(link);
            }
        }
    }
    html += "<h3>Errors</h3>";
    if !refusals.is_empty() {
        html += &format!("<ul class='fields'>{refusals}</ul>");
    }
    let failures = failures.join(", ");
    html + &format!("<p class='type'>The general ones: {failures}.</p></div></details>")
}

/// One error's schema, as `problems.rs` writes it.
struct Problem<'a> {
    code: &'a str,
    status: u64,
    meaning: &'a Value,
    own_members: &'a Value,
}

impl<'a> Problem<'a> {
    fn read(schema: Schema<'a>) -> Option<Self> {
        let own_members = &schema.json["allOf"][1];
        let constant = |name| &own_members["properties"][name]["enum"][0];
        Some(Self {
            code: constant("code").as_str()?,
            status: constant("status").as_u64()?,
            meaning: &schema.json["description"],
            own_members,
        })
    }
}

fn errors(types: &Value) -> String {
    let base = Schema::new(types, &types["Problem"]);
    let mut by_status = Vec::new();
    for (_, json) in members(types) {
        let Some(problem) = Problem::read(Schema::new(types, json)) else {
            continue;
        };
        let (code, status) = (problem.code, problem.status);
        let mut own = Schema::new(types, problem.own_members).fields();
        own.retain(|field| !["code", "status"].contains(&field.name));
        let html = format!(
            "<li id='{code}'><code>{code}</code> <span class='type'>{status}</span>{}{}</li>",
            paragraph(problem.meaning),
            fields::list(&own),
        );
        let place = by_status.partition_point(|(other, _)| *other <= status);
        by_status.insert(place, (status, html));
    }
    format!(
        "{}<details><summary>The members of every error</summary>{}</details>\
         <ul class='fields'>{}</ul>",
        paragraph(&base.json["description"]),
        fields::list(&base.fields()),
        String::from_iter(by_status.into_iter().map(|(_, html)| html)),
    )
}

fn values(types: &Value) -> String {
    let mut html = String::new();
    for (name, json) in members(types) {
        let mut schema = Schema::new(types, json);
        schema.name = name;
        if schema.is_value() {
            html += &format!(
                "<li id='type-{name}'><b>{name}</b> <span class='type'>{}</span>{}</li>",
                fields::kind(schema),
                paragraph(&json["description"]),
            );
        }
    }
    format!("<ul class='fields'>{html}</ul>")
}
