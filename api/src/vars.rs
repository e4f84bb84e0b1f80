//! Variables and secrets as people type them, with errors that name the variable.

use std::ops::RangeInclusive;

use fencepost_service::{Error, Result};

/// The settings of a deployment, by name.
#[derive(Clone, Copy)]
pub struct Vars<'a>(&'a dyn Fn(&str) -> Option<String>);

impl<'a> Vars<'a> {
    pub fn new(read: &'a dyn Fn(&str) -> Option<String>) -> Self {
        Self(read)
    }

    /// Blank counts as not set.
    pub fn text(self, name: &str) -> Option<String> {
        Some(self.0(name)?.trim().to_owned()).filter(|text| !text.is_empty())
    }

    /// One of `choices`, in any case.
    pub fn choice(self, name: &str, choices: &[&str]) -> Result<Option<String>> {
        match self.word(name) {
            Some(word) if !choices.contains(&word.as_str()) => Err(wrong(
                name,
                &format!("one of {}", choices.join(", ")),
                &word,
            )),
            word => Ok(word),
        }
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

/// The error of something that cannot run without `what`.
pub fn missing(what: &str) -> Error {
    Error::unavailable(format!("it needs {what}"))
}

/// The error of a setting that may be a secret, and so is not quoted.
pub fn misconfigured(name: &str, cause: impl std::fmt::Display) -> Error {
    Error::unavailable(format!("{name} is wrong: {cause}"))
}
