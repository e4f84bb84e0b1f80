//! The route table as an OpenAPI 3.1 document.

use std::collections::BTreeMap;

use fencepost_service::{Availability, Code, Discrepancy, Entry, Id, Movement, SkuMovement, Trace};
use serde_json::{Value, json};

use super::{problems, steps};
use crate::deployment::Access;
use crate::http::PROBLEM_JSON;
use crate::route::{Group, Route, Schemas, step};

const SUMMARY: &str = "Stock that is never oversold, seats that are never double-booked, accounts \
    that are never overdrawn, and fenced locks.";
const ABOUT: &str = "Send JSON with `Authorization: Bearer TOKEN`. An unknown field or query \
    parameter is refused. After a 503, wait for `Retry-After` and send the request again with the \
    same `Idempotency-Key`.";

pub fn document(table: &[Group]) -> Value {
    let mut schemas = Schemas::default();
    // utoipa does not gather the type of a page's items.
    schemas.refer::<Movement>();
    schemas.refer::<SkuMovement>();
    schemas.refer::<Discrepancy>();
    schemas.refer::<Entry>();
    schemas.refer::<Availability>();
    problems::define_base(&mut schemas);
    let mut paths = json!({});
    for group in table {
        for route in &group.routes {
            paths[route.path][route.method.to_ascii_lowercase()] =
                operation(route, group.name, table, &mut schemas);
        }
    }
    steps::define(table, &mut schemas);
    let tags = table.iter().map(|group| json!({ "name": group.name }));
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Fencepost API",
            "version": env!("CARGO_PKG_VERSION"),
            "summary": SUMMARY,
            "description": ABOUT,
        },
        "tags": Value::from_iter(tags),
        "paths": paths,
        "components": {
            "schemas": schemas.into_json(),
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
        },
    })
}

fn operation(route: &Route, tag: &str, table: &[Group], schemas: &mut Schemas) -> Value {
    let mut operation = (route.input)(schemas);
    let (summary, description) = route.about.split_once(". ").unwrap_or((route.about, ""));
    operation["operationId"] = route.name.into();
    operation["tags"] = json!([tag]);
    operation["summary"] = summary.trim_end_matches('.').into();
    operation["description"] = description.into();
    operation["security"] = match route.access {
        Access::Open => json!([]),
        _ => json!([{ "token": [] }]),
    };
    operation["x-access"] = access(route.access).into();
    let id = schemas.refer::<Id>();
    let in_path = route
        .parameter()
        .map(|name| json!({ "name": name, "in": "path", "required": true, "schema": id }));
    let in_query = operation["parameters"]
        .as_array()
        .cloned()
        .unwrap_or_default();
    let in_header = route.repeat.map(|repeat| {
        json!({
            "name": "Idempotency-Key",
            "in": "header",
            "description": repeat,
            "schema": id,
        })
    });
    operation["parameters"] = in_path
        .into_iter()
        .chain(in_query)
        .chain(in_header)
        .collect();
    operation["responses"] = responses(route, table, schemas);
    operation
}

fn access(access: Access) -> &'static str {
    match access {
        Access::Open => "It needs no token.",
        Access::Token => "It takes `API_TOKEN` or a sandbox's token.",
        Access::Locks => "It takes `API_TOKEN`, `LOCKS_TOKEN` or a sandbox's token.",
        Access::Storefront => "It takes `API_TOKEN`, `STOREFRONT_TOKEN` or a sandbox's token.",
        Access::Sandbox => "It takes only a sandbox's token.",
    }
}

fn responses(route: &Route, table: &[Group], schemas: &mut Schemas) -> Value {
    let mut success = (route.output)(schemas);
    if !route.replay_may_lack.is_empty() {
        success = or_replay(&success, route.replay_may_lack, schemas);
    }
    if route.is_write {
        // Members that stand beside a `$ref` add to it.
        success["properties"] = json!({ "trace": schemas.refer::<Trace>() });
    }
    let mut codes_by_status = BTreeMap::<u16, Vec<Code>>::new();
    for code in errors(route, table) {
        let codes = codes_by_status.entry(code.status()).or_default();
        if !codes.contains(&code) {
            codes.push(code);
        }
    }
    let mut responses = json!({});
    responses[route.status.to_string()] = response("Success", route.media_type, &success);
    for (status, codes) in codes_by_status {
        let names = Vec::from_iter(codes.iter().map(|code| format!("`{}`", code.as_str())));
        let problem = problems::one_of(&codes, schemas);
        responses[status.to_string()] = response(&names.join(", "), PROBLEM_JSON, &problem);
    }
    responses
}

/// A replay is the first answer as it was stored, so it cannot promise members that are newer.
fn or_replay(reference: &Value, newer: &[&str], schemas: &mut Schemas) -> Value {
    let (name, mut schema) = schemas
        .resolve(reference)
        .expect("a write's reply has a name");
    if let Some(required) = schema["required"].as_array_mut() {
        required.retain(|member| newer.iter().all(|newer| member != newer));
    }
    schema["description"] = format!(
        "A `{name}`. Its optional members are missing only from the replay of an \
         `Idempotency-Key` that release 0.1.0 answered."
    )
    .into();
    schemas.define(&format!("{name}OrReplay"), schema)
}

fn response(description: &str, media_type: &str, schema: &Value) -> Value {
    json!({ "description": description, "content": { media_type: { "schema": schema } } })
}

fn errors(route: &Route, table: &[Group]) -> Vec<Code> {
    use Code::*;
    let mut codes = [route.refusals, &[InvalidRequest, Unavailable]].concat();
    if route.has_steps {
        codes.extend(step::routes(table).flat_map(|step| step.refusals));
    }
    if route.method != "GET" {
        codes.extend([RequestTimeout, TooLarge]);
    }
    if route.access != Access::Open {
        codes.extend([Unauthorized, RateLimited, Busy]);
    }
    if matches!(route.access, Access::Token | Access::Storefront) {
        // A read can meet one too, when it records an expiry.
        codes.push(Deadlock);
    }
    if route.is_write {
        codes.extend([IdempotencyKeyReused, OutcomeUnknown]);
    }
    codes
}
