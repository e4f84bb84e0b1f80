//! Text that is too long for one row of D1.
//!
//! An export of D1 has a statement for each row, and cannot be restored if one is over 100,000
//! bytes. So a long text is left empty in its row, and kept in parts in a table of its own. A
//! foreign key deletes them with that row. PostgreSQL and MySQL need none of this.

use fencepost::sql::Dialect;

use super::{Changes, OnConflict, Table, row};
use crate::value::Id;

/// As SQL spells it. The rest of a statement is left for the row's other columns.
const MOST_BYTES_IN_PLACE: usize = 90_000;
/// A character takes up to four bytes.
const CHARACTERS_A_PART: usize = 20_000;

/// The parts of one column of a table whose key is `id`. The column holds JSON.
pub(crate) struct Parts {
    table: Table,
    owner: &'static str,
    column: &'static str,
}

impl Parts {
    pub const fn new(name: &'static str, owner: &Table, column: &'static str) -> Self {
        let table = Table {
            name,
            columns: &["id", "place", "part"],
            key_columns: 2,
            conflict: OnConflict::Replace,
        };
        Self {
            table,
            owner: owner.name,
            column,
        }
    }

    /// What to put in the column of the row `id`: `text`, or nothing if it went into parts.
    pub fn store<'a>(&'static self, id: &Id, text: &'a str, changes: &mut Changes) -> &'a str {
        if !needs_parts(text, changes) {
            return text;
        }
        let mut characters = text.chars();
        for place in 0_i64.. {
            match String::from_iter(characters.by_ref().take(CHARACTERS_A_PART)) {
                part if part.is_empty() => break,
                part => changes.put(&self.table, row![id, place, part]),
            }
        }
        ""
    }

    /// Deletes the parts that `text` was stored in. It comes before the [`store`](Self::store) of a
    /// text that may have fewer.
    pub fn clear(&'static self, id: &Id, text: &str, changes: &mut Changes) {
        if needs_parts(text, changes) {
            for place in 0..text.chars().count().div_ceil(CHARACTERS_A_PART) {
                changes.delete(&self.table, row![id, place as i64]);
            }
        }
    }

    /// An expression for the whole text, in a query on the owner.
    pub fn whole(&self, dialect: Dialect) -> String {
        let (parts, owner, column) = (self.table.name, self.owner, self.column);
        match dialect {
            Dialect::Sqlite => format!(
                "CASE {column} WHEN '' THEN (SELECT group_concat(part, '' ORDER BY place) \
                 FROM {parts} WHERE {parts}.tenant = {owner}.tenant AND {parts}.id = {owner}.id) \
                 ELSE {column} END"
            ),
            _ => column.into(),
        }
    }
}

fn needs_parts(text: &str, changes: &Changes) -> bool {
    let spelled_bytes = || text.len() + text.matches(['\'', '\n', '\r']).count();
    changes.dialect == Dialect::Sqlite && spelled_bytes() > MOST_BYTES_IN_PLACE
}
