//! How events are stored.
//!
//! Two commits can take numbers in one order and become visible in the other, and a follower would
//! then skip one. So a commit takes its numbers from its tenant's row in `feeds` as its last step, and
//! keeps that row locked until it ends.
//!
//! A row costs a database far more than its text does, so one row holds many events, as a JSON list.

use fencepost::sql::{Dialect, Statement};

use super::{OnConflict, Scope, Table, copies, row};
use crate::value::Id;

/// As SQL spells it, a row then stays below the 100,000 bytes that an export of D1 can restore.
const MOST_BYTES_A_ROW: usize = 40_000;

pub(crate) const FEEDS: Table = Table {
    name: "feeds",
    columns: &["last_id", "swept_id"],
    key_columns: 0,
    conflict: OnConflict::Assign(add_to_last_id),
};

pub(crate) const EVENTS: Table = Table {
    name: "events",
    columns: &["last_id", "place", "body", "created_at"],
    key_columns: 2,
    conflict: OnConflict::Fail,
};

pub(super) struct NewEvent {
    pub json: String,
    /// The reservation whose customer it names.
    pub copies: Option<Id>,
}

fn add_to_last_id(dialect: Dialect) -> String {
    format!("last_id = feeds.last_id + {}", dialect.inserted("last_id"))
}

/// The statements that add `events`. They must come last in a commit.
pub(super) fn append(scope: Scope, events: &[NewEvent]) -> Vec<Statement> {
    if events.is_empty() {
        return Vec::new();
    }
    let insert = format!(
        "INSERT INTO events (tenant, last_id, place, body, created_at) \
         SELECT tenant, last_id - ?, ?, ?, {} FROM feeds WHERE tenant = ?",
        scope.dialect.now_ms()
    );
    let mut statements = FEEDS.insert(scope, vec![row![events.len() as i64, 0]]);
    let mut later = events;
    while !later.is_empty() {
        let mut bytes = 1;
        let fitting = later.iter().take_while(|event| {
            bytes += event.json.len() + 1;
            bytes <= MOST_BYTES_A_ROW
        });
        let together;
        (together, later) = later.split_at(fitting.count().max(1));
        let copied = Vec::from_iter(together.iter().filter_map(|event| event.copies.as_ref()));
        if !copied.is_empty() {
            statements.push(copies::of_events(scope, copied, later.len()));
        }
        let together = Vec::from_iter(together.iter().map(|event| &*event.json));
        let list = format!("[{}]", together.join(","));
        // Only an event that is too long by itself takes more than one row.
        let (mut rest, mut place) = (list.as_str(), 0_i64);
        while !rest.is_empty() {
            let body;
            (body, rest) = rest.split_at(rest.floor_char_boundary(MOST_BYTES_A_ROW));
            let values = row![later.len() as i64, place, body, scope.tenant.as_str()];
            statements.push(Statement::write(&insert).bind_all(values));
            place += 1;
        }
    }
    statements
}
