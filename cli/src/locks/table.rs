//! Locks and their holders, for a terminal or for a program.

use std::io::{self, ErrorKind, Write};
use std::time::Duration;

use fencepost::Mode;
use fencepost::store::{Holder, Status};
use fencepost_api::LockStatus;
use serde::Serialize;

/// The label comes last, since it is the longest and has spaces.
const HEADINGS: [&str; 7] = [
    "NAME", "MODE", "HELD", "EXPIRES", "WAITING", "FENCE", "LABEL",
];

/// A row for each holder, and one for a lock that is only waited for.
pub fn text(locks: &[(String, Status)]) -> String {
    let mut rows = vec![HEADINGS.map(String::from)];
    for (name, status) in locks {
        let nobody = status.holders.is_empty().then_some(None);
        let holders = status.holders.iter().map(Some).chain(nobody);
        rows.extend(holders.map(|holder| row(name, holder, status.waiting)));
    }
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths = Vec::from_iter((0..HEADINGS.len() - 1).filter_map(width));
    let mut text = String::new();
    for row @ [.., label] in &rows {
        for (cell, width) in row.iter().zip(&widths) {
            text += &format!("{cell:width$}  ");
        }
        text += &format!("{label}\n");
    }
    text
}

fn row(name: &str, holder: Option<&Holder>, waiting: Option<u32>) -> [String; 7] {
    let cells = [
        Some(printable(name)),
        holder.map(|holder| match holder.mode {
            Mode::Exclusive => "exclusive".into(),
            Mode::Shared => "shared".into(),
            Mode::Permits(permits) => format!("1 of {permits}"),
        }),
        holder.and_then(|it| it.held_for_ms).map(duration),
        holder.and_then(|it| it.expires_in_ms).map(duration),
        waiting.map(|count| count.to_string()),
        holder.and_then(|it| it.fence).map(|it| it.to_string()),
        holder.and_then(|it| it.label.as_deref()).map(printable),
    ];
    cells.map(|cell| cell.unwrap_or_else(|| "-".into()))
}

/// An array of what `GET /v1/locks/{name}` gives, each with its `name`.
pub fn json(locks: Vec<(String, Status)>) -> serde_json::Result<String> {
    #[derive(Serialize)]
    struct Lock {
        name: String,
        #[serde(flatten)]
        status: LockStatus,
    }
    let lock = |(name, status): (String, Status)| Lock {
        name,
        status: status.into(),
    };
    let json = serde_json::to_string(&Vec::from_iter(locks.into_iter().map(lock)))?;
    // JSON itself lets the control characters from U+007F on pass.
    let escaped = json.chars().map(|character| match character.is_control() {
        true => format!("\\u{:04x}", u32::from(character)),
        false => character.into(),
    });
    Ok(String::from_iter(escaped) + "\n")
}

/// Spells out whatever would move a terminal's cursor, or reorder or hide its text.
pub fn printable(text: &str) -> String {
    let escaped = text.escape_debug().to_string();
    escaped.replace("\\\"", "\"").replace("\\'", "'")
}

/// In whole seconds.
pub fn duration(ms: u64) -> String {
    let text = humantime::format_duration(Duration::from_secs(ms / 1000));
    text.to_string().replace(' ', "")
}

/// A reader such as `head` may leave early.
pub fn print(text: &str) -> io::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn locks(label: &str) -> Vec<(String, Status)> {
        let holder = Holder {
            mode: Mode::Permits(3),
            fence: Some(7),
            expires_in_ms: Some(9_900),
            held_for_ms: Some(3_725_000),
            label: Some(label.into()),
        };
        let status = |holders| Status {
            holders,
            waiting: Some(2),
        };
        let (held, wanted) = (status(vec![holder]), status(Vec::new()));
        vec![("büro".into(), held), ("wanted".into(), wanted)]
    }

    #[test]
    fn columns_line_up() {
        assert_eq!(
            text(&locks("Al's \"नमस्ते\" 🔒")),
            "NAME    MODE    HELD    EXPIRES  WAITING  FENCE  LABEL\n\
             büro    1 of 3  1h2m5s  9s       2        7      Al's \"नमस्ते\" 🔒\n\
             wanted  -       -       -        2        -      -\n"
        );
    }

    #[test]
    fn a_label_cannot_command_a_terminal() {
        let label = "\u{1b}[2J\r\n\u{9b}\u{7f}\u{202e}";
        let shown = r"\u{1b}[2J\r\n\u{9b}\u{7f}\u{202e}";
        assert!(text(&locks(label)).contains(shown));
        let json = json(locks(label)).unwrap();
        assert!(!json.trim_end().contains(char::is_control));
        let read: serde_json::Value = serde_json::from_str(&json).unwrap();
        assert_eq!(read[0]["holders"][0]["label"], label);
    }
}
