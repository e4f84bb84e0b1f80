//! Turns the rows below a header into one count for each SKU.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use anyhow::{Result, anyhow, bail, ensure};
use fencepost_service::Id;
use fencepost_service::limits::QUANTITY;

use super::columns::Columns;
use super::{Cell, Problems, Row};
use crate::data::spreadsheet::{ERRORS, MOST_PLAIN_DIGITS, is_digits, is_total, unescape};

const LONGEST_QUOTE: usize = 40;

pub struct Count {
    pub line: usize,
    pub sku: Id,
    pub quantity: i64,
    /// Whether the SKU is a bare number, which a spreadsheet may have stripped of leading zeros.
    pub is_number: bool,
    /// Why the SKU may not be the one that was meant. It is then not created.
    pub doubt: Option<&'static str>,
}

pub struct Counts {
    /// Which columns were read.
    pub source: String,
    /// In the file's order.
    pub rows: Vec<Count>,
}

/// `check` refuses a row whose cells are not to be trusted.
pub(super) fn read(
    rows: &mut dyn Iterator<Item = Row>,
    columns: &Columns,
    check: &dyn Fn(&Row) -> Result<()>,
) -> Result<Counts> {
    let (mut counts, mut problems) = (Vec::<Count>::new(), Problems::default());
    let mut places = HashMap::new();
    for row in rows {
        match check(&row).and_then(|()| count(&row, columns)) {
            Err(cause) => problems.add(row.line, cause),
            Ok(None) => {}
            Ok(Some(count)) => match places.entry(count.sku.to_string()) {
                Entry::Vacant(place) => {
                    place.insert(counts.len());
                    counts.push(count);
                }
                Entry::Occupied(place) => {
                    let (Count { line, quantity, .. }, sku) = (&counts[*place.get()], place.key());
                    if *quantity != count.quantity {
                        let here = count.quantity;
                        let cause =
                            format!("{sku:?} has {here} here and {quantity} on line {line}");
                        problems.add(row.line, cause);
                    }
                }
            },
        }
    }
    problems.check()?;
    let name = |column| columns.header.text(column);
    Ok(Counts {
        source: format!(
            "the columns {:?} and {:?}",
            name(columns.sku),
            name(columns.quantity)
        ),
        rows: counts,
    })
}

/// `None` for a row with neither a SKU nor a count.
fn count(row: &Row, columns: &Columns) -> Result<Option<Count>> {
    if let Some(Cell::Other(what)) = row.cells.get(columns.sku) {
        bail!("the SKU is {what}: format its column as text, and enter it again");
    }
    if let Some(Cell::Other(what)) = row.cells.get(columns.quantity) {
        bail!("the count is {what}, and must be a whole number");
    }
    match (row.text(columns.sku), row.text(columns.quantity)) {
        ("", "") => Ok(None),
        ("", count) => bail!("the count {} has no SKU", quoted(count)),
        (sku, "") => bail!("{} has no count: write 0 if there are none", quoted(sku)),
        (cell, count) => Ok(Some(Count {
            line: row.line,
            sku: sku(cell)?,
            quantity: quantity(unescape(count).as_deref().unwrap_or(count))?,
            is_number: is_digits(cell),
            doubt: match row.cells[columns.sku] {
                Cell::Doubtful(_, doubt) => Some(doubt),
                _ => is_rounded(cell).then_some(
                    "looks like a barcode that a spreadsheet has rounded: if it is not, put ' before it",
                ),
            },
        })),
    }
}

fn sku(cell: &str) -> Result<Id> {
    if let Some(text) = unescape(cell) {
        return Ok(Id::parse("the SKU", &text)?);
    }
    let cause = match cell {
        _ if is_scientific(cell) => {
            "a number that a spreadsheet has rounded: format its column as text, and enter it again"
        }
        _ if ERRORS.contains(&cell) => "the error of a formula",
        _ if is_total(cell) => "a row of totals: delete that row",
        _ => return Ok(Id::parse("the SKU", cell)?),
    };
    bail!("the SKU {} looks like {cause}", quoted(cell))
}

/// `2E+12`, `4.00638E+12` or `4,00638e+12`.
fn is_scientific(text: &str) -> bool {
    let Some((number, exponent)) = text.split_once(['E', 'e']) else {
        return false;
    };
    match (number.split_once(['.', ',']), exponent.strip_prefix('+')) {
        (None, Some(exponent)) => is_digits(number) && is_digits(exponent),
        (None, None) => false,
        (Some((whole, fraction)), unsigned) => {
            [whole, fraction, unsigned.unwrap_or(exponent)].map(is_digits) == [true; 3]
        }
    }
}

/// `4006380000000`, which is what `4.00638E+12` becomes when it is opened and saved again.
fn is_rounded(text: &str) -> bool {
    is_digits(text) && text.len() > MOST_PLAIN_DIGITS && text.trim_end_matches('0').len() <= 6
}

/// Digits, and perhaps a point or a comma and zeros.
pub(super) fn quantity(text: &str) -> Result<i64> {
    let (whole, fraction) = text.split_once(['.', ',']).unwrap_or((text, "0"));
    let shown = || quoted(text);
    let could_be_thousands = whole.len() <= 3 && !whole.starts_with('0') && fraction.len() == 3;
    ensure!(
        !(could_be_thousands && is_digits(whole) && is_digits(fraction)),
        "the count {} could have thousands or decimals: write it without a separator",
        shown()
    );
    ensure!(
        is_digits(whole) && fraction.bytes().all(|digit| digit == b'0'),
        "the count {} is not a whole number of 0 or more, in plain digits",
        shown()
    );
    let quantity = whole.parse().ok().filter(|it| *it <= QUANTITY);
    quantity.ok_or_else(|| anyhow!("the count {} is more than {QUANTITY}", shown()))
}

fn quoted(text: &str) -> String {
    match text.char_indices().nth(LONGEST_QUOTE) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
