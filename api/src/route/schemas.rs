//! The JSON Schemas of the Rust types, gathered by name.

use std::collections::BTreeMap;

use fencepost_service::Id;
use serde_json::{Value, json};
use utoipa::openapi::{RefOr, Schema};
use utoipa::{IntoParams, ToSchema};

use crate::http::JSON;

#[derive(Default)]
pub struct Schemas(BTreeMap<String, Value>);

impl Schemas {
    /// A reference to the schema of `T`, which is added along with those that it names.
    pub fn refer<T: ToSchema>(&mut self) -> Value {
        let mut named = Vec::new();
        T::schemas(&mut named);
        // Every `Page<T>` has the same name, so none of them can be a component.
        let is_generic = std::any::type_name::<T>().contains('<');
        self.add((!is_generic).then(T::name).as_deref(), T::schema(), named)
    }

    /// The `requestBody` of an operation that takes a `T`.
    pub fn body<T: ToSchema>(&mut self) -> Value {
        let reference = self.refer::<T>();
        self.request_body(&T::name(), reference)
    }

    /// The `parameters` of an operation whose query is a `T`.
    pub fn query<T: IntoParams>(&mut self) -> Value {
        json!({ "parameters": T::into_params(|| None) })
    }

    /// `query`, with a first parameter that may be repeated for up to `most` identifiers.
    pub fn with_list(&mut self, mut query: Value, name: &str, most: usize, about: &str) -> Value {
        let list = json!({ "type": "array", "items": self.refer::<Id>(), "maxItems": most });
        let parameter =
            json!({ "name": name, "in": "query", "description": about, "schema": list });
        if let Some(parameters) = query["parameters"].as_array_mut() {
            parameters.insert(0, parameter);
        }
        query
    }

    /// Adds a schema that no Rust type has, and gives a reference to it.
    pub fn define(&mut self, name: &str, schema: Value) -> Value {
        self.0.insert(name.into(), schema);
        Self::reference(name)
    }

    pub fn reference(name: &str) -> Value {
        json!({ "$ref": format!("#/components/schemas/{name}") })
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name)
    }

    /// The name and a copy of the schema that `reference` points to.
    pub fn resolve(&self, reference: &Value) -> Option<(String, Value)> {
        let name = reference["$ref"].as_str()?.rsplit('/').next()?;
        Some((name.into(), self.0.get(name)?.clone()))
    }

    pub fn into_json(self) -> Value {
        Value::Object(self.0.into_iter().collect())
    }

    fn add(
        &mut self,
        name: Option<&str>,
        schema: RefOr<Schema>,
        named: Vec<(String, RefOr<Schema>)>,
    ) -> Value {
        for (name, schema) in named {
            self.0.entry(name).or_insert_with(|| json!(schema));
        }
        match name {
            Some(name) => self.define(name, json!(schema)),
            None => json!(schema),
        }
    }

    fn request_body(&self, name: &str, reference: Value) -> Value {
        let schema = &self.0[name];
        let required = schema.get("required").is_some() || schema.get("oneOf").is_some();
        let content = json!({ JSON: { "schema": reference } });
        json!({ "requestBody": { "required": required, "content": content } })
    }
}
