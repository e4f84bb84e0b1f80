//! Users' text in a cell of a CSV file.
//!
//! A spreadsheet runs `=1+1`, drops the zeros of `007`, and reads `MAR-1` as a date, in quotes or not.
//! Such text is written after an apostrophe, which keeps it text and survives saving. [`unescape`]
//! undoes exactly that, so every SKU comes back from an export as it went.

use std::borrow::Cow;

/// What a cell shows in place of a failed formula.
pub const ERRORS: [&str; 8] = [
    "#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#SPILL!", "#VALUE!",
];
/// A longer number is shown, and then saved, as `1.23457E+11`.
pub const MOST_PLAIN_DIGITS: usize = 11;
const FORMULA_SIGNS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

pub fn escape(text: &str) -> Cow<'_, str> {
    if !would_change(text) {
        return text.into();
    }
    // Where the comma is the decimal mark, a spreadsheet starts a new cell at each semicolon.
    let text = text.replace(';', ";'");
    // An import trims spaces, so one at the end is closed in too.
    match text.ends_with(|last: char| last.is_whitespace() || last == '\'') {
        true => format!("'{text}'").into(),
        false => format!("'{text}").into(),
    }
}

/// The text that `cell` marks as text, if it does. Other programs write `'123` and `="007"`.
pub fn unescape(cell: &str) -> Option<String> {
    if let Some(text) = cell.strip_prefix("=\"") {
        let text = text.strip_suffix('"')?;
        return (!text.contains('"')).then(|| text.into());
    }
    let text = cell.strip_prefix('\'')?;
    let text = text.strip_suffix('\'').unwrap_or(text).replace(";'", ";");
    (is_digits(&text) || escape(&text) == cell).then_some(text)
}

pub fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// What people call the row that sums a column.
pub fn is_total(text: &str) -> bool {
    let text = text.trim_end_matches(':').to_ascii_lowercase();
    matches!(&*text, "total" | "totals" | "subtotal" | "grand total")
}

/// In a spreadsheet, or in an import.
fn would_change(text: &str) -> bool {
    let is_formula = |part: &str| {
        part.trim_start_matches([' ', '"'])
            .starts_with(FORMULA_SIGNS)
    };
    let has_formula = text.split(';').any(is_formula);
    let is_word = ERRORS.contains(&text) || is_total(text);
    has_formula || text.starts_with('\'') || text.trim() != text || is_word || is_value(text)
}

/// Whether it could be taken for a number, a date, a time or a truth value, and be shown otherwise.
fn is_value(text: &str) -> bool {
    if is_digits(text) {
        return text.len() > MOST_PLAIN_DIGITS || (text.len() > 1 && text.starts_with('0'));
    }
    let letters = String::from_iter(text.chars().filter(|it| it.is_alphabetic())).to_lowercase();
    let is_month = letters.len() >= 3 && MONTHS.iter().any(|month| month.starts_with(&letters));
    match text.contains(char::is_numeric) {
        true => is_month || matches!(&*letters, "" | "e" | "am" | "pm"),
        false => matches!(&*letters, "true" | "false"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_spreadsheet_would_change_is_marked_as_text() {
        let changed = "=1+1 +1 -x @SUM(A1) 007 4006381333931 2E+12 1e5 1-2 12.50 MAR-1 SEPT2 TRUE";
        for text in changed.split(' ') {
            assert_eq!(escape(text), format!("'{text}"));
        }
        assert_eq!(escape("a;=1+1"), "'a;'=1+1");
        for text in ["tea", "A-1", "12345", "0", "お茶 1", "it's", "a=b", ""] {
            assert_eq!(escape(text), text);
        }
    }

    #[test]
    fn every_text_comes_back_from_a_trimmed_cell() {
        let characters = ["", "'", "=", "\"", " ", "0", ";", "a"];
        let longer = |texts: Vec<String>, _| {
            let longer = texts
                .iter()
                .map(|it| characters.map(|c| format!("{it}{c}")));
            longer.flatten().collect()
        };
        for text in (0..5).fold(vec![String::new()], longer) {
            let cell = escape(&text);
            assert_eq!(unescape(cell.trim()).unwrap_or(cell.trim().into()), text);
        }
    }
}
