//! Which figures are sums, and of what.

use fencepost::sql::Dialect;

use super::api::DiscrepancyKind;
use super::has_lapsed;
use crate::sql::Scope;

/// A figure that is stored for each key, and the records that should add up to it.
pub(super) struct Book {
    pub kind: DiscrepancyKind,
    pub stored: Source,
    pub records: Vec<Source>,
    /// If the records are a ledger, which only grows: the column that orders those of a key.
    pub place: Option<&'static str>,
}

pub(super) struct Source {
    pub table: &'static str,
    /// The first column of its primary key, after the tenant.
    pub key: &'static str,
    /// What one row counts for.
    pub figure: String,
    /// How many rows a page may read, for each key that its limit allows.
    pub rows_a_key: usize,
}

fn source(table: &'static str, key: &'static str, figure: &str, rows_a_key: usize) -> Source {
    Source {
        table,
        key,
        figure: figure.into(),
        rows_a_key,
    }
}

impl Book {
    pub fn of(kind: DiscrepancyKind, scope: Scope) -> Option<Self> {
        let (stored, records, place) = match kind {
            DiscrepancyKind::OnHand => {
                // A deleted SKU keeps its row, and its last movement took it to 0.
                let on_hand = "CASE WHEN deleted = 0 OR on_hand = 0 THEN on_hand END";
                let movements = source("movements", "sku", "delta", 50);
                let stock = source("stock", "sku", on_hand, 1);
                (stock, vec![movements], Some("version"))
            }
            DiscrepancyKind::Held => {
                let lines = source("hold_lines", "sku", &rightly_held(scope), 5);
                (source("stock", "sku", "held", 1), vec![lines], None)
            }
            DiscrepancyKind::Balance => {
                let debit = scope.dialect.concat(&["'-'", "cost"]);
                let delta = format!("CASE side WHEN 'buy' THEN {debit} ELSE cost END");
                let entries = source("entries", "account", "delta", 4);
                let records = vec![entries, source("orders", "account", &delta, 4)];
                let accounts = source("accounts", "id", "balance", 1);
                (accounts, records, Some("ordinal"))
            }
            DiscrepancyKind::Hold => return None,
        };
        Some(Self {
            kind,
            stored,
            records,
            place,
        })
    }

    /// Amounts are text, which SQLite cannot add exactly.
    pub fn is_money(&self) -> bool {
        self.kind == DiscrepancyKind::Balance
    }
}

/// A line's units, if it has a right to be in `stock.held`. A live one needs a hold that has its SKU.
/// An expired one stays until a write to its SKU deletes it, whatever has become of its hold.
fn rightly_held(scope: Scope) -> String {
    let (dialect, lapsed) = (scope.dialect, has_lapsed(scope, "hold_lines"));
    let (find, quoted) = match dialect {
        Dialect::Sqlite => ("instr", "json_quote(sku)"),
        Dialect::Postgres => ("strpos", "CAST(to_json(sku) AS TEXT)"),
        Dialect::Mysql => (
            "INSTR",
            "CAST(JSON_QUOTE(CONVERT(sku USING utf8mb4)) AS BINARY)",
        ),
    };
    // `items` is empty where D1 keeps it in parts.
    format!(
        "CASE WHEN (SELECT status = 'held' AND holds.expires_at = hold_lines.expires_at \
         AND (items = '' OR {find}(items, {quoted}) > 0) FROM holds \
         WHERE holds.tenant = hold_lines.tenant AND holds.id = hold_lines.hold) OR {lapsed} \
         THEN quantity ELSE 0 END"
    )
}
