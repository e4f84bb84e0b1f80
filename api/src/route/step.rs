//! A write's route as a step of a transaction: one object with its `operationId` as `op`, its path's
//! parameter, and its body's fields.
//!
//! The first two are cut out, and the rest goes to the route as its body. Values stay the text that
//! was sent, so that no decimal and no number in `metadata` passes through a float.

use std::collections::BTreeMap;
use std::fmt;

use fencepost_service::{Command, Error, Id, Result};
use serde::Deserializer as _;
use serde::de::{Error as _, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{Group, Route};
use crate::http::{parse, to_json};

/// A longer `op` is not quoted back.
const LONGEST_OP: usize = 60;

/// The routes that can be steps.
pub fn routes(table: &[Group]) -> impl Iterator<Item = &Route> {
    let routes = table.iter().flat_map(|group| &group.routes);
    routes.map(|it| &**it).filter(|route| route.step.is_some())
}

/// The command of the step at `index`.
pub fn read(table: &[Group], index: usize, step: &RawValue) -> Result<Command> {
    command(table, step.get()).map_err(|error| {
        // A line and a column within the step would mislead.
        let cause = error.detail.rsplit_once(" at line ");
        let cause = cause.map_or(&*error.detail, |(cause, _)| cause);
        Error {
            step: Some(index as u32),
            ..Error::invalid(format!("steps[{index}]: {cause}"))
        }
    })
}

fn command(table: &[Group], step: &str) -> Result<Command> {
    let (op, rest) = take(step, "op")?;
    let name = op.and_then(|op| serde_json::from_str::<String>(op).ok());
    let route = routes(table).find(|route| Some(route.name) == name.as_deref());
    let Some((route, read)) = route.and_then(|route| Some((route, route.step.as_ref()?))) else {
        return Err(unknown_op(table, op));
    };
    let Some(parameter) = route.parameter() else {
        return read(&|| unreachable!("the route has no parameter"), &rest);
    };
    let (id, body) = take(&rest, parameter)?;
    read(&|| identifier(parameter, id), &body)
}

fn unknown_op(table: &[Group], op: Option<&str>) -> Error {
    let choices = Vec::from_iter(routes(table).map(|route| route.name)).join(", ");
    Error::invalid(match op {
        None => format!("op: is missing, and must be one of {choices}"),
        Some(op) if op.len() > LONGEST_OP => format!("op: must be one of {choices}"),
        Some(op) => format!("op: must be one of {choices}, not {op}"),
    })
}

fn identifier(name: &str, json: Option<&str>) -> Result<Id> {
    let json = json.ok_or_else(|| Error::invalid(format!("missing field `{name}`")))?;
    // As the one field of a body, it is refused in the same words as there.
    let mut fields: BTreeMap<String, Id> = parse::json(&format!("{{\"{name}\":{json}}}"))?;
    Ok(fields.remove(name).expect("it was just put there"))
}

/// The JSON of the member called `name`, and the object without it.
fn take<'a>(object: &'a str, name: &'static str) -> Result<(Option<&'a str>, String)> {
    if !object.starts_with('{') {
        return Err(Error::invalid("must be a JSON object with an `op`"));
    }
    let taken = serde_json::Deserializer::from_str(object).deserialize_map(Take(name));
    taken.map_err(|cause| Error::invalid(cause.to_string()))
}

struct Take(&'static str);

impl<'a> Visitor<'a> for Take {
    type Value = (Option<&'a str>, String);

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut members: A) -> Result<Self::Value, A::Error> {
        let (mut taken, mut rest) = (None, String::from("{"));
        while let Some((name, value)) = members.next_entry::<String, &RawValue>()? {
            if name != self.0 {
                let comma = if rest.len() > 1 { "," } else { "" };
                rest.extend([comma, &to_json(&name), ":", value.get()]);
            } else if taken.replace(value.get()).is_some() {
                return Err(A::Error::duplicate_field(self.0));
            }
        }
        Ok((taken, rest + "}"))
    }
}
