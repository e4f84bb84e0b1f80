//! The index from a reservation to the events and the stored replies that name its customer, by which
//! an erasure finds them. An entry commits with its copy.

use fencepost::sql::{Dialect, Statement};

use super::{JsonRows, OnConflict, Scope, Table, row};
use crate::value::Id;

/// An entry has the `last_id` of a row of events and an empty `record`, or else 0 and the key of an
/// idempotency record.
pub(crate) const COPIES: Table = Table {
    name: "reservation_copies",
    columns: &["reservation", "last_id", "record", "created_at"],
    key_columns: 3,
    conflict: OnConflict::Replace,
};

/// Adds the entries of a row of events, after which the commit adds `later` more events.
pub(super) fn of_events(scope: Scope, mut reservations: Vec<&Id>, later: usize) -> Statement {
    reservations.sort_unstable();
    reservations.dedup();
    let rows = Vec::from_iter(reservations.into_iter().map(|id| row![id]));
    let (source, id, params) = if scope.dialect == Dialect::Mysql {
        let union = vec!["SELECT ? AS id"; rows.len()].join(" UNION ALL ");
        (format!("({union}) AS given"), "id".into(), rows.concat())
    } else {
        let mut given = JsonRows::new(scope.dialect, &rows);
        (
            given.source.into(),
            given.cells.remove(0),
            vec![given.param],
        )
    };
    let insert = Statement::write(format!(
        "INSERT INTO reservation_copies (tenant, reservation, last_id, record, created_at) \
         SELECT tenant, {id}, last_id - ?, '', {} FROM feeds, {source} WHERE tenant = ?",
        scope.dialect.now_ms()
    ));
    (insert.bind(later as i64).bind_all(params)).bind(scope.tenant.as_str())
}
