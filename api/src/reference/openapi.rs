//! The route table as an OpenAPI 3.1 document.

use std::collections::BTreeMap;

use fencepost_service::{Code, Id, Movement, Trace};
use serde_json::{Value, json};

use crate::deployment::Access;
use crate::http::{PROBLEM_JSON, Problem};
use crate::route::{Group, Route, Schemas};

const ABOUT: &str = "Stock that is never oversold, seats that are never double-booked, accounts \
    that are never overdrawn, and fenced locks. Send JSON with `Authorization: Bearer TOKEN`. An \
    unknown field or query parameter is refused. After a 503, wait for `Retry-After` and send the \
    request again with the same `Idempotency-Key`.";

pub fn document(table: &[Group]) -> Value {
    let mut schemas = Schemas::default();
    // utoipa does not gather the type of a page's items.
    schemas.refer::<Movement>();
    let mut paths = json!({});
    for group in table {
        for route in &group.routes {
            paths[route.path][route.method.to_ascii_lowercase()] =
                operation(route, group.name, &mut schemas);
        }
    }
    let tags = table.iter().map(|group| json!({ "name": group.name }));
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Fencepost API",
            "version": env!("CARGO_PKG_VERSION"),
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

fn operation(route: &Route, tag: &str, schemas: &mut Schemas) -> Value {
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
    operation["responses"] = responses(route, schemas);
    operation
}

fn responses(route: &Route, schemas: &mut Schemas) -> Value {
    let (mut success, mut problem) = ((route.output)(schemas), schemas.refer::<Problem>());
    if route.is_write {
        // Members that stand beside a `$ref` add to it.
        let traced = json!({ "trace": schemas.refer::<Trace>() });
        (success["properties"], problem["properties"]) = (traced.clone(), traced);
    }
    let mut codes_by_status = BTreeMap::<u16, Vec<String>>::new();
    for code in errors(route) {
        codes_by_status
            .entry(code.status())
            .or_default()
            .push(format!("`{}`", code.as_str()));
    }
    let mut responses = json!({});
    responses[route.status.to_string()] = response("Success", route.media_type, &success);
    for (status, codes) in codes_by_status {
        responses[status.to_string()] = response(&codes.join(", "), PROBLEM_JSON, &problem);
    }
    responses
}

fn response(description: &str, media_type: &str, schema: &Value) -> Value {
    json!({ "description": description, "content": { media_type: { "schema": schema } } })
}

fn errors(route: &Route) -> Vec<Code> {
    use Code::*;
    let mut codes = [route.refusals, &[InvalidRequest, Unavailable]].concat();
    if route.method != "GET" {
        codes.extend([RequestTimeout, TooLarge]);
    }
    if route.access != Access::Open {
        codes.extend([Unauthorized, RateLimited]);
    }
    if route.access != Access::Open && route.method != "GET" {
        codes.push(Busy);
    }
    if route.is_write {
        codes.extend([IdempotencyKeyReused, Deadlock, OutcomeUnknown]);
    }
    codes
}
