//! Rewrites the events and the stored replies that name the customers of erased reservations.
//!
//! One row can name several customers, and two erasures that rewrote it at once would each put the
//! other's back. So these commits are guarded by one version, which a tenant's erasures share.

use std::collections::BTreeSet;

use fencepost::sql::{Row, Rows, SqlErrorKind, Statement};

use super::redact;
use crate::limits::{PAGE_BYTES, PAGE_ITEMS};
use crate::pipeline::StoredReply;
use crate::pipeline::versions::VERSIONS;
use crate::service::Service;
use crate::sql::feed::EVENTS;
use crate::sql::{COPIES, Changes, OnConflict, Scope, Table, row};
use crate::value::{Id, Result};
use crate::workload::reservations::tables::ERASURES;

/// No other key lacks a colon.
const KEY: &str = "erasures";
/// With two copies for each write, most of their copies fit a page.
const MOST_RESERVATIONS: usize = PAGE_ITEMS / 4;
const LONGEST_PAUSE_MS: u64 = 100;

/// A row that is swept meanwhile comes back, erased, until the next sweep.
static REWRITTEN_EVENTS: Table = Table {
    conflict: OnConflict::Replace,
    ..EVENTS
};

impl Service {
    /// Works off a page of the queue, and says whether there may be more.
    pub(super) async fn erase_copies(&self) -> Result<bool> {
        let (scope, sql) = (self.scope(), &self.database.sql);
        let version = scope.filter().is("name", KEY);
        let version = version.read("SELECT version FROM key_versions", "");
        let first = format!("ORDER BY reservation LIMIT {MOST_RESERVATIONS}");
        let queue = (scope.filter()).read("SELECT reservation FROM erasures", &first);
        let found = sql.batch(&[version, queue]).await?;
        let version = found[0].first().map_or(Ok(0), |row| row.int(0))?;
        let queued = found[1].iter().map(|row| Ok(Id::trusted(row.text(0)?)));
        let queued: BTreeSet<Id> = queued.collect::<Result<_>>()?;
        if queued.is_empty() {
            return Ok(false);
        }

        let entries = sql.query(select_entries(scope, &queued)).await?;
        let (page, mut changes) = (Page::of(&entries)?, Changes::new(scope.dialect));
        self.backends.admit(page.bytes)?;
        let selects = page.selects(scope);
        if !selects.is_empty() {
            page.redact(sql.batch(&selects).await?, &queued, &mut changes)?;
        }
        for entry in &entries[..page.entries] {
            changes.delete(&COPIES, entry.0[..COPIES.key_columns].to_vec());
        }
        let is_whole = page.entries == entries.len() && entries.len() < PAGE_ITEMS;
        if is_whole {
            (queued.iter()).for_each(|id| changes.delete(&ERASURES, row![id]));
        }

        let mut commit = VERSIONS.insert(scope, vec![row![KEY, version + 1, 0]]);
        commit.extend(changes.into_statements(scope));
        match sql.batch(&commit).await {
            Ok(_) => Ok(!is_whole || queued.len() == MOST_RESERVATIONS),
            Err(error) if error.is_constraint() || error.kind == SqlErrorKind::Deadlock => {
                (self
                    .runtime
                    .sleep(self.runtime.between(0, LONGEST_PAUSE_MS)))
                .await;
                Ok(true)
            }
            Err(error) => Err(error.into()),
        }
    }
}

/// Selects the key of each entry, and the size of its copy unless that has been swept.
fn select_entries(scope: Scope, reservations: &BTreeSet<Id>) -> Statement {
    let select = format!(
        "reservation, last_id, record, COALESCE(\
         (SELECT OCTET_LENGTH(body) FROM events WHERE events.tenant = reservation_copies.tenant \
         AND events.last_id = reservation_copies.last_id AND events.place = 0), \
         (SELECT {} FROM idempotency_records \
         WHERE idempotency_records.tenant = reservation_copies.tenant \
         AND idempotency_records.id = record)) AS bytes",
        StoredReply::bytes(scope.dialect)
    );
    let ids = Vec::from_iter(reservations);
    let entries = scope.by_ids(COPIES.name, &["reservation"], &ids);
    entries.read_some(&select, "last_id", ">= 0", PAGE_ITEMS)
}

/// The copies of the first entries, as many as fit in memory.
#[derive(Default)]
struct Page {
    entries: usize,
    bytes: usize,
    events: BTreeSet<i64>,
    records: BTreeSet<Id>,
}

impl Page {
    fn of(entries: &[Row]) -> Result<Self> {
        let mut page = Self::default();
        for entry in entries {
            if page.bytes >= PAGE_BYTES / 2 {
                break;
            }
            page.entries += 1;
            let Some(bytes) = entry.optional_int(3)? else {
                continue;
            };
            let is_new = match entry.text(2)? {
                "" => page.events.insert(entry.int(1)?),
                key => page.records.insert(Id::trusted(key)),
            };
            page.bytes += usize::from(is_new) * bytes as usize;
        }
        Ok(page)
    }

    /// A reservation's event is never so long that its list takes more than one row.
    fn selects(&self, scope: Scope) -> Vec<Statement> {
        let mut selects = Vec::new();
        if !self.events.is_empty() {
            let keys = self.events.iter().map(|id| row![*id]).collect();
            let events = scope.by_key(EVENTS.name, &["last_id"], keys);
            selects.push(events.read(&EVENTS.columns.join(", ")));
        }
        if !self.records.is_empty() {
            selects.push(StoredReply::select(scope, &Vec::from_iter(&self.records)));
        }
        selects
    }

    fn redact(&self, found: Vec<Rows>, ids: &BTreeSet<Id>, changes: &mut Changes) -> Result<()> {
        let (events, records) = found.split_at(usize::from(!self.events.is_empty()));
        for event in events.iter().flat_map(|rows| rows.iter()) {
            let mut row = event.0.clone();
            row[2] = redact::events(event.text(2)?, ids)?.into();
            changes.put(&REWRITTEN_EVENTS, row);
        }
        for record in records.iter().flat_map(|rows| rows.iter()).map(StoredReply) {
            record.rewrite(&redact::reply(record.body()?, ids)?, changes)?;
        }
        Ok(())
    }
}
