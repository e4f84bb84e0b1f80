//! JSON for our own types.
//!
//! Text is parsed into a [`Value`], from which a type's derived reader takes it. Reading it directly
//! would put a parser for each type into the npm package, with error messages that nobody is shown.

use std::fmt;

use serde::de::value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, Deserializer, IntoDeserializer, Visitor};
use serde::{Serialize, forward_to_deserialize_any};
use serde_json::Value;

/// None of our types can fail to serialise.
pub fn write(value: &(impl Serialize + ?Sized)) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

/// Reads a type whose numbers are all whole and not negative.
pub fn read<T: DeserializeOwned>(text: &str) -> Option<T> {
    T::deserialize(Reader(&serde_json::from_str(text).ok()?)).ok()
}

struct Reader<'a>(&'a Value);

#[derive(Debug, thiserror::Error)]
#[error("the JSON has another shape")]
struct Mismatch;

impl de::Error for Mismatch {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self
    }
}

type Read<'a, V> = Result<<V as Visitor<'a>>::Value, Mismatch>;

impl<'a> Reader<'a> {
    fn fields(self) -> Result<impl de::MapAccess<'a, Error = Mismatch>, Mismatch> {
        let fields = self.0.as_object().ok_or(Mismatch)?.iter();
        let fields = fields.map(|(name, value)| (name.as_str(), Reader(value)));
        Ok(MapDeserializer::new(fields))
    }
}

impl<'a> Deserializer<'a> for Reader<'a> {
    type Error = Mismatch;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Read<'a, V> {
        match self.0 {
            Value::Bool(value) => visitor.visit_bool(*value),
            Value::String(text) => visitor.visit_str(text),
            Value::Array(items) => visitor.visit_seq(SeqDeserializer::new(items.iter().map(Self))),
            other => visitor.visit_u64(other.as_u64().ok_or(Mismatch)?),
        }
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Read<'a, V> {
        match self.0 {
            Value::Null => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_map<V: Visitor<'a>>(self, visitor: V) -> Read<'a, V> {
        visitor.visit_map(self.fields()?)
    }

    fn deserialize_struct<V: Visitor<'a>>(self, _: &str, _: &[&str], visitor: V) -> Read<'a, V> {
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'a>>(self, _: &str, _: &[&str], visitor: V) -> Read<'a, V> {
        match self.0 {
            Value::String(variant) => visitor.visit_enum(variant.as_str().into_deserializer()),
            Value::Object(fields) if fields.len() != 1 => Err(Mismatch),
            _ => visitor.visit_enum(MapAccessDeserializer::new(self.fields()?)),
        }
    }

    fn deserialize_unit<V: Visitor<'a>>(self, visitor: V) -> Read<'a, V> {
        self.0.as_null().ok_or(Mismatch)?;
        visitor.visit_unit()
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Read<'a, V> {
        visitor.visit_unit()
    }

    forward_to_deserialize_any! {
        <V: Visitor<'a>>
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit_struct
        newtype_struct seq tuple tuple_struct identifier
    }
}

impl<'a> IntoDeserializer<'a, Mismatch> for Reader<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

#[cfg(test)]
mod tests {
    use crate::queue::{Operation, Outcome};

    #[test]
    fn it_reads_and_refuses_what_serde_json_does() {
        let mut read = 0;
        for text in [
            r#""inspect""#,
            r#"{"inspect":null}"#,
            r#"{"release":{"owner":"\u00e9","tombstone_ms":18446744073709551615}}"#,
            r#"{"held":true}"#,
            r#"{"attempt":{"wait":{"ahead":null,"later":[{"field":-1.5}]}}}"#,
            r#"{"status":{"holders":[{"mode":{"permits":3}},{"mode":"shared"}]}}"#,
            r#""release""#,
            r#"{"inspect":1}"#,
            r#"{"release":{"owner":"a"}}"#,
            r#"{"release":{"owner":"a","tombstone_ms":-1}}"#,
            r#"{"release":{"owner":"a","tombstone_ms":1.5}}"#,
            r#"{"release":{"owner":null,"tombstone_ms":1}}"#,
            r#"{"release":{"owner":"a","tombstone_ms":1,"later":1}}"#,
            r#"{"held":true,"status":null}"#,
            r#"{"held":1}"#,
            r#"{"attempt":{"wait":{"ahead":4294967296}}}"#,
            r#"{}"#,
            r#"{"held":true} x"#,
        ] {
            let ours: (Option<Operation>, Option<Outcome>) = (super::read(text), super::read(text));
            read += usize::from(ours != (None, None));
            assert_eq!(ours.0, serde_json::from_str(text).ok(), "{text}");
            assert_eq!(ours.1, serde_json::from_str(text).ok(), "{text}");
        }
        assert_eq!(read, 6);
    }
}
