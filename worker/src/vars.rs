//! Variables and secrets as people type them, with errors that name the variable.

use std::ops::RangeInclusive;

use fencepost_service::{Error, Result};
use wasm_bindgen::{JsCast, JsValue};
use worker::Env;
use worker::js_sys::JsString;

use crate::host;

#[derive(Clone, Copy)]
pub struct Vars<'a>(pub &'a Env);

impl Vars<'_> {
    pub fn binding<T: JsCast>(self, name: &str) -> Option<T> {
        host::field(self.0, name).map(JsValue::unchecked_into)
    }

    /// Blank counts as not set. The numbers, booleans and arrays of `wrangler.toml` become text.
    pub fn text(self, name: &str) -> Option<String> {
        let value = host::field(self.0, name)?;
        let text = String::from(JsString::from("").concat(&value));
        Some(text.trim().to_owned()).filter(|text| !text.is_empty())
    }

    /// A name from a fixed set, in any case.
    pub fn word(self, name: &str) -> Option<String> {
        Some(self.text(name)?.to_ascii_lowercase().replace('_', "-"))
    }

    /// Entries apart by commas or white space.
    pub fn list(self, name: &str) -> Vec<String> {
        let text = self.text(name).unwrap_or_default();
        let entries = text.split(|letter: char| letter == ',' || letter.is_whitespace());
        entries
            .filter(|entry| !entry.is_empty())
            .map(Into::into)
            .collect()
    }

    pub fn flag(self, name: &str) -> Result<Option<bool>> {
        let read = |word: String| as_flag(&word).ok_or_else(|| wrong(name, "true or false", &word));
        self.word(name).map(read).transpose()
    }

    pub fn number(self, name: &str, range: RangeInclusive<u64>) -> Result<Option<u64>> {
        let read = |text: String| match text.parse() {
            Ok(number) if range.contains(&number) => Ok(number),
            _ => {
                let expected = format!("a whole number from {} to {}", range.start(), range.end());
                Err(wrong(name, &expected, &text))
            }
        };
        self.text(name).map(read).transpose()
    }
}

pub fn as_flag(word: &str) -> Option<bool> {
    match word {
        "true" | "on" | "yes" | "1" => Some(true),
        "false" | "off" | "no" | "0" => Some(false),
        _ => None,
    }
}

/// Anyone may be shown this error, so it is not for secrets.
pub fn wrong(name: &str, expected: &str, found: &str) -> Error {
    Error::unavailable(format!(
        "the variable {name} must be {expected}, not \"{found}\""
    ))
}
