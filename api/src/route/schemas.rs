//! The JSON Schemas of the Rust types, gathered by name.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use utoipa::openapi::{RefOr, Schema};
use utoipa::{IntoParams, ToSchema};

use crate::http::JSON;

#[derive(Default)]
pub struct Schemas(BTreeMap<String, RefOr<Schema>>);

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

    pub fn into_json(self) -> Value {
        json!(self.0)
    }

    fn add(
        &mut self,
        name: Option<&str>,
        schema: RefOr<Schema>,
        named: Vec<(String, RefOr<Schema>)>,
    ) -> Value {
        self.0.extend(named);
        let Some(name) = name else {
            return json!(schema);
        };
        self.0.insert(name.into(), schema);
        json!({ "$ref": format!("#/components/schemas/{name}") })
    }

    fn request_body(&self, name: &str, reference: Value) -> Value {
        let schema = json!(self.0.get(name));
        let required = schema.get("required").is_some() || schema.get("oneOf").is_some();
        let content = json!({ JSON: { "schema": reference } });
        json!({ "requestBody": { "required": required, "content": content } })
    }
}
