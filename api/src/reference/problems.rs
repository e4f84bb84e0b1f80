//! A schema for each error's code, so that a generated client learns its members by testing `code`.

use fencepost_service::{Code, Error, Trace};
use serde_json::{Value, json};

use super::meanings::meaning;
use crate::route::Schemas;

/// The members that only one code has, and whether it always has them.
const MEMBERS: [(Code, &str, bool); 7] = [
    (Code::InsufficientStock, "skus", true),
    (Code::InsufficientStock, "shortages", true),
    (Code::InsufficientStock, "available", false),
    (Code::SlotTaken, "seats_available", true),
    (Code::NotHeld, "current_status", true),
    (Code::Deadlock, "database_error", true),
    // A lock's request has none.
    (Code::OutcomeUnknown, "idempotency_key", false),
];

/// Defines `Problem`, with the members that any code may have.
pub fn define_base(schemas: &mut Schemas) {
    let error = schemas.refer::<Error>();
    let (_, error) = schemas.resolve(&error).expect("it was just added");
    let mut members = error["properties"].clone();
    if let Some(members) = members.as_object_mut() {
        members.retain(|name, _| MEMBERS.iter().all(|(_, own, _)| own != name));
    }
    members["type"] = json!({ "type": "string", "description": "Always `about:blank`." });
    members["title"] = json!({ "type": "string", "description": "The name of the HTTP status." });
    members["status"] = json!({ "type": "integer" });
    members["trace"] = schemas.refer::<Trace>();
    let problem = json!({
        "type": "object",
        "description": "A refusal or a failure, as an RFC 9457 problem document. Programs should \
            act on `code`. Only `outcome_unknown` can have had an effect.",
        "required": ["type", "title", "status", "code", "detail"],
        "properties": members,
    });
    schemas.define("Problem", problem);
    // It is the answer to a request that is no operation, so none of them lists it.
    refer(Code::MethodNotAllowed, schemas);
}

/// The schema of a problem with any of these codes.
pub fn one_of(codes: &[Code], schemas: &mut Schemas) -> Value {
    match codes {
        [code] => refer(*code, schemas),
        _ => json!({ "oneOf": Value::from_iter(codes.iter().map(|code| refer(*code, schemas))) }),
    }
}

fn refer(code: Code, schemas: &mut Schemas) -> Value {
    let name = format!("{code:?}Problem");
    if schemas.get(&name).is_some() {
        return Schemas::reference(&name);
    }
    let mut members = json!({
        "code": { "type": "string", "enum": [code.as_str()] },
        "status": { "type": "integer", "enum": [code.status()] },
    });
    let mut required = vec!["code"];
    for (_, member, is_required) in MEMBERS.into_iter().filter(|it| it.0 == code) {
        let error = schemas.get("Error").expect("the base comes first");
        members[member] = error["properties"][member].clone();
        required.extend(is_required.then_some(member));
    }
    let own = json!({ "type": "object", "required": required, "properties": members });
    schemas.define(
        &name,
        json!({ "description": meaning(code), "allOf": [Schemas::reference("Problem"), own] }),
    )
}
