//! Compares each stored figure with the records that it should be the sum of.
//!
//! An audit goes through one kind of discrepancy after another. A page makes its comparisons in one
//! statement, which every database answers from one snapshot, so no write can look like damage. It
//! writes nothing, not even an expiry.

pub(super) mod api;
mod books;
mod holds;
mod ranges;

use fencepost::sql::Value;

use self::api::{AuditQuery, Discrepancy, DiscrepancyKind};
use self::books::Book;
use crate::service::Service;
use crate::sql::Scope;
use crate::value::{BAD_CURSOR, Cursor, Error, Page, PageQuery, Result, name};
use crate::workload::stock::KIND;

/// In the order of an audit.
const KINDS: [DiscrepancyKind; 4] = {
    use DiscrepancyKind::*;
    [OnHand, Held, Hold, Balance]
};

/// What a page found, and where the next of its kind starts.
type Findings = (Vec<Discrepancy>, Option<Vec<Value>>);

impl Service {
    /// One page of an audit. It may be empty and still have a `next`.
    pub async fn audit(&self, query: &AuditQuery) -> Result<Page<Discrepancy>> {
        // A cursor is a kind, and then a place among those of that kind.
        let cursor = query.cursor.as_ref().map_or(&[][..], |cursor| &cursor.0);
        let (turn, place) = match cursor.split_first() {
            None => (0, cursor),
            Some((kind, place)) => {
                let turn = KINDS.iter().position(|it| *kind == name(it).into());
                (turn.ok_or_else(bad_cursor)?, place)
            }
        };
        let page = PageQuery {
            cursor: Some(Cursor(place.to_vec())),
            limit: query.limit,
        };
        let (items, next) = match Book::of(KINDS[turn], self.scope()) {
            Some(book) => self.audit_book(&book, place, page.most_items()).await?,
            None => self.audit_holds(&page).await?,
        };
        let kind = KINDS.get(turn + usize::from(next.is_none()));
        let cursor = |kind| Cursor([vec![name(kind).into()], next.unwrap_or_default()].concat());
        let next = kind.map(|kind| cursor(kind).to_string());
        Ok(Page { items, next })
    }
}

fn bad_cursor() -> Error {
    Error::invalid(format!("cursor: {BAD_CURSOR}"))
}

/// A condition on `line`, which has a tenant, a SKU and an expiry: whether a write would find it
/// expired. The SKU's last decision is later than the clock if that has gone back.
fn has_lapsed(scope: Scope, line: &str) -> String {
    let (kind, sku) = (format!("'{KIND}:'"), format!("{line}.sku"));
    format!(
        "({line}.expires_at <= {} OR {line}.expires_at <= COALESCE((SELECT last_decided_at \
         FROM key_versions WHERE key_versions.tenant = {line}.tenant AND name = {}), 0))",
        scope.clock(),
        scope.dialect.concat(&[&kind, &sku]),
    )
}
