use std::fmt;

use fencepost::sql::Value;
use serde::{Deserialize, Deserializer, Serialize};
use utoipa::openapi::{ObjectBuilder, Type};

use super::{Error, Result};
use crate::limits;

/// An identifier: case-sensitive Unicode text that can stand in a URL's path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Id(Box<str>);

impl Id {
    /// Checks `text`. A failure names `field`.
    pub fn parse(field: &str, text: &str) -> Result<Self> {
        Self::check(text).map_err(|cause| Error::invalid(format!("{field}: {cause}")))
    }

    /// Text that this crate made, or checked before it stored it.
    pub(crate) fn trusted(text: &str) -> Self {
        Self(text.into())
    }

    /// The text, exactly as it was given.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    fn check(text: &str) -> Result<Self, String> {
        let (length, most) = (text.chars().count(), limits::ID_CHARS);
        if length == 0 {
            return Err(format!("is empty, and must be 1 to {most} characters long"));
        }
        if length > most {
            return Err(format!("must be 1 to {most} characters long, not {length}"));
        }
        if let Some(control) = text.chars().find(|character| character.is_control()) {
            let code = u32::from(control);
            return Err(format!(
                "must not contain control characters, and has U+{code:04X}"
            ));
        }
        if matches!(text, "." | "..") {
            return Err("must not be \".\" or \"..\", which a URL cannot carry".into());
        }
        Ok(Self::trusted(text))
    }
}

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        super::from_text(deserializer, Self::check)
    }
}

impl fmt::Display for Id {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl From<&Id> for Value {
    fn from(id: &Id) -> Self {
        id.as_str().into()
    }
}

/// The start of some identifiers. It may be empty.
#[derive(Clone, Debug)]
pub struct Prefix(String);

impl Prefix {
    /// The text, exactly as it was given.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The least text that starts with it, and the least that is past all of those.
    pub(crate) fn bounds(&self) -> (&str, Option<String>) {
        let mut past = self.0.trim_end_matches(char::MAX).to_owned();
        let next = past.pop().and_then(|last| (last..=char::MAX).nth(1));
        (&self.0, next.map(|next| format!("{past}{next}")))
    }
}

impl<'de> Deserialize<'de> for Prefix {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        super::from_text(deserializer, |text| match text {
            "" | "." | ".." => Ok(Self(text.into())),
            _ => Id::check(text).map(|id| Self(id.0.into())),
        })
    }
}

super::schema!(
    Id,
    ObjectBuilder::new()
        .schema_type(Type::String)
        .description(Some(
            "Case-sensitive Unicode text. Control characters, `.` and `..` are refused, and so are \
             invisible characters in a new name."
        ))
        .min_length(Some(1))
        .max_length(Some(limits::ID_CHARS))
        .pattern(Some(r"^[^\x00-\x1f\x7f-\x9f]+$"))
);
