//! The schemas of a transaction's steps and results, made from those of the routes.

use serde_json::{Value, json};

use crate::http::JSON;
use crate::route::{Group, Route, Schemas, step};

/// Defines `TransactionStep` and `TransactionResult`.
pub fn define(table: &[Group], schemas: &mut Schemas) {
    let (mut steps, mut by_op, mut results) = (Vec::new(), json!({}), Vec::new());
    for route in step::routes(table) {
        let step = define_step(route, schemas);
        by_op[route.name] = step["$ref"].clone();
        steps.push(step);
        let result = (route.output)(schemas);
        if !results.contains(&result) {
            results.push(result);
        }
    }
    let step = json!({
        "description": "A write's `operationId` as `op`, with its path parameter and its body's \
            fields beside it.",
        "oneOf": steps,
        "discriminator": { "propertyName": "op", "mapping": by_op },
    });
    schemas.define("TransactionStep", step);
    let result = json!({ "description": "What the step's own route answers.", "anyOf": results });
    schemas.define("TransactionResult", result);
}

/// A copy of the body's schema, since one that refuses unknown fields cannot be extended.
fn define_step(route: &Route, schemas: &mut Schemas) -> Value {
    let input = (route.input)(schemas);
    let body = schemas.resolve(&input["requestBody"]["content"][JSON]["schema"]);
    let mut step = body.map_or_else(
        || json!({ "type": "object", "additionalProperties": false }),
        |(_, body)| body,
    );
    let mut required = vec![Value::from("op")];
    step["properties"]["op"] = json!({ "type": "string", "enum": [route.name] });
    if let Some(parameter) = route.parameter() {
        step["properties"][parameter] = Schemas::reference("Id");
        required.push(parameter.into());
    }
    required.extend(step["required"].as_array().into_iter().flatten().cloned());
    step["required"] = required.into();
    step["description"] = format!("`{} {}` as a step.", route.method, route.path).into();
    let (initial, rest) = route.name.split_at(1);
    schemas.define(&format!("{}{rest}Step", initial.to_ascii_uppercase()), step)
}
