//! A JSON Schema of the document, read through its references.

use serde_json::Value;

use super::html::{items, members, text};

#[derive(Clone, Copy)]
pub struct Schema<'a> {
    /// The document's named schemas.
    types: &'a Value,
    /// Empty if it has none.
    pub name: &'a str,
    pub json: &'a Value,
    /// What is said of it where it is used, as against of its type.
    pub note: &'a Value,
    pub is_nullable: bool,
}

/// A member of an object, or a parameter.
pub struct Field<'a> {
    pub name: &'a str,
    pub schema: Schema<'a>,
    pub is_required: bool,
}

impl<'a> Schema<'a> {
    pub fn new(types: &'a Value, json: &'a Value) -> Self {
        let is_null = |choice: &Value| choice["type"] == "null";
        let choices = items(&json["oneOf"]);
        let mut schema = match (text(&json["$ref"]).rsplit_once('/'), choices) {
            (Some((_, name)), _) => Self {
                name,
                note: &Value::Null,
                ..Self::new(types, &types[name])
            },
            // This is how utoipa writes an optional field, and an inline one.
            (_, [.., only]) if choices.iter().rev().skip(1).all(is_null) => Self::new(types, only),
            _ => Self {
                types,
                name: text(&json["title"]),
                json,
                note: &Value::Null,
                is_nullable: items(&json["type"]).iter().any(|kind| kind == "null"),
            },
        };
        schema.is_nullable |= choices.iter().any(is_null);
        schema.note = json.get("description").unwrap_or(schema.note);
        schema
    }

    /// The schema of a request's or a reply's body.
    pub fn of_body(types: &'a Value, message: &'a Value) -> Option<Self> {
        let (_, media) = members(&message["content"]).next()?;
        Some(Self::new(types, &media["schema"]))
    }

    /// The JSON types that it may have, but for null.
    pub fn kinds(self) -> Vec<&'a str> {
        let kind = &self.json["type"];
        let kinds = items(kind).iter().chain([kind]).filter_map(Value::as_str);
        kinds.filter(|kind| *kind != "null").collect()
    }

    /// What it is a list or a map of, if it is one.
    pub fn item(self) -> Option<Self> {
        let item = (self.json.get("items")).unwrap_or(&self.json["additionalProperties"]);
        item.is_object().then(|| Self::new(self.types, item))
    }

    /// What it may be, if it is a union.
    pub fn choices(self) -> Vec<Self> {
        let choices = self.json.get("oneOf").unwrap_or(&self.json["anyOf"]);
        Vec::from_iter(items(choices).iter().map(|it| Self::new(self.types, it)))
    }

    /// The required ones come first, in the order of their declaration.
    pub fn fields(self) -> Vec<Field<'a>> {
        let (properties, required) = (&self.json["properties"], items(&self.json["required"]));
        let optional = members(properties).map(|(name, _)| &**name);
        let optional = optional.filter(|name| required.iter().all(|it| it != name));
        let mut fields = Vec::new();
        for part in items(&self.json["allOf"]) {
            fields.append(&mut Self::new(self.types, part).fields());
        }
        for (index, name) in required.iter().map(text).chain(optional).enumerate() {
            fields.push(Field {
                name,
                schema: Self::new(self.types, &properties[name]),
                is_required: index < required.len(),
            });
        }
        fields
    }

    /// Whether it is a named kind of text or the like, which the page defines once.
    pub fn is_value(self) -> bool {
        let structure = ["properties", "oneOf", "anyOf", "allOf", "items", "enum"];
        !self.name.is_empty()
            && self.json["description"].is_string()
            && structure.iter().all(|key| self.json.get(key).is_none())
    }
}

impl<'a> Field<'a> {
    /// An operation's parameters in the `path`, the `query` or the `header`.
    pub fn parameters(types: &'a Value, operation: &'a Value, place: &str) -> Vec<Self> {
        let parameters = items(&operation["parameters"]).iter();
        let field = |parameter: &'a Value| Self {
            name: text(&parameter["name"]),
            schema: Schema {
                note: &parameter["description"],
                ..Schema::new(types, &parameter["schema"])
            },
            is_required: parameter["required"] == true,
        };
        Vec::from_iter(parameters.filter(|it| it["in"] == place).map(field))
    }
}
