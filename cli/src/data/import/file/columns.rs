//! Finds the header, and in it the two columns.

use anyhow::{Result, bail};

use super::{Names, Row};

/// A title or a letterhead may take this many rows.
const MOST_ROWS_ABOVE: usize = 100;
/// As [`plain`] spells them. A later list counts only where no column has a name of an earlier one.
const SKU: &[&[&str]] = &[
    &["sku"],
    &["itemsku", "productsku", "variantsku", "skucode"],
];
const QUANTITY: &[&[&str]] = &[
    &[
        "quantity",
        "qty",
        "onhand",
        "quantityonhand",
        "qtyonhand",
        "onhandqty",
    ],
    &["count", "stock", "instock"],
];

pub struct Columns {
    pub header: Row,
    pub sku: usize,
    pub quantity: usize,
}

/// Takes from `rows` all up to the header.
pub fn find(rows: &mut dyn Iterator<Item = Row>, names: &Names) -> Result<Option<Columns>> {
    let is_filled = |row: &Row| (0..row.cells.len()).any(|at| !row.text(at).is_empty());
    for header in rows.filter(is_filled).take(MOST_ROWS_ABOVE + 1) {
        let (skus, quantities) = (
            called(&header, names.sku, SKU),
            called(&header, names.quantity, QUANTITY),
        );
        let (a, b, what, flag) = match (&*skus, &*quantities) {
            ([], _) | (_, []) => continue,
            (&[a, b, ..], _) => (a, b, "SKU", "--sku-column"),
            (_, &[a, b, ..]) => (a, b, "count", "--quantity-column"),
            (&[sku], &[quantity]) if sku == quantity => continue,
            (&[sku], &[quantity]) => {
                return Ok(Some(Columns {
                    header,
                    sku,
                    quantity,
                }));
            }
        };
        bail!(
            "line {}: both {:?} and {:?} could be the {what}: rename one, or choose with {flag}",
            header.line,
            header.text(a),
            header.text(b),
        );
    }
    Ok(None)
}

pub fn not_found(names: &Names) -> String {
    format!(
        "it has no header with the columns {} and {}: --sku-column and --quantity-column name others",
        names.sku.unwrap_or("SKU"),
        names.quantity.unwrap_or("Quantity, Qty or On hand"),
    )
}

fn called(header: &Row, chosen: Option<&str>, usual: &[&[&str]]) -> Vec<usize> {
    let named = |names: &[&str]| {
        let is_named = |at: &usize| names.contains(&&*plain(header.text(*at)));
        Vec::from_iter((0..header.cells.len()).filter(is_named))
    };
    match chosen {
        Some(name) => named(&[&plain(name)]),
        None => (usual.iter().map(|names| named(names)))
            .find(|columns| !columns.is_empty())
            .unwrap_or_default(),
    }
}

/// `Qty.`, `On Hand` and `on_hand`, without what differs from one file to the next.
fn plain(name: &str) -> String {
    String::from_iter(name.chars().filter(|it| it.is_alphanumeric())).to_lowercase()
}
