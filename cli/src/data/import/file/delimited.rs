//! Text with commas, semicolons or tabs.

use anyhow::{Result, bail, ensure};

use super::columns::{self, Columns};
use super::counts::{self, Counts};
use super::{Cell, Names, Row};
use crate::data::spreadsheet::is_digits;

const DELIMITERS: [u8; 3] = *b",;\t";

pub fn read(bytes: &[u8], names: &Names) -> Result<Counts> {
    let text = std::str::from_utf8(bytes).or_else(|error| {
        let line = 1 + line_ends(&bytes[..error.valid_up_to()]);
        bail!("line {line}: the text is not UTF-8: save the file as \"CSV UTF-8\"")
    })?;
    ensure!(
        names.sheet.is_none(),
        "it is no workbook, and has no sheets"
    );
    let text = text.trim_start_matches('\u{feff}');
    for delimiter in DELIMITERS {
        let mut rest = rows(text, delimiter);
        if let Some(columns) = columns::find(&mut rest, names)? {
            // Some programs end every row but the header with a delimiter.
            let has_count = |row: &Row| {
                row.line > columns.header.line && !row.text(columns.quantity).is_empty()
            };
            let widths = rows(text, delimiter)
                .filter(has_count)
                .map(|row| row.cells.len());
            let usual_width = widths.min().unwrap_or(0).max(columns.header.cells.len());
            let check = |row: &Row| check_cells(row, &columns, usual_width, delimiter.into());
            return counts::read(&mut rest, &columns, &check);
        }
    }
    bail!(columns::not_found(names))
}

fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = Row> {
    let reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter)
        .from_reader(text.as_bytes());
    let (mut line, mut counted) = (1, 0);
    reader.into_records().map(move |record| {
        let record = record.expect("it is UTF-8 in memory, and rows may have any length");
        // The reader's own position is before the empty lines that it skips.
        let rest = &text[record.position().map_or(0, |it| it.byte() as usize)..];
        let start = text.len() - rest.trim_start_matches(['\r', '\n']).len();
        line += line_ends(&text.as_bytes()[counted..start]);
        counted = start;
        let cells = record.iter().map(cell).collect();
        Row { line, cells }
    })
}

/// After a space, as in `tea, "12"`, the reader leaves the quotes in.
fn cell(field: &str) -> Cell {
    let text = field.trim();
    let quoted = text.strip_prefix('"').and_then(|it| it.strip_suffix('"'));
    Cell::Text(match quoted.filter(|_| field.starts_with(' ')) {
        Some(text) => text.trim().replace("\"\"", "\""),
        None => text.into(),
    })
}

fn line_ends(bytes: &[u8]) -> usize {
    let count = |end: &[u8]| bytes.windows(end.len()).filter(|it| *it == end).count();
    count(b"\n") + count(b"\r") - count(b"\r\n")
}

/// Refuses a row in which a delimiter or a quote has moved the cells.
fn check_cells(row: &Row, columns: &Columns, usual_width: usize, delimiter: char) -> Result<()> {
    let (width, after_count) = (columns.header.cells.len(), columns.quantity + 1);
    let (count, next) = (row.text(columns.quantity), row.text(after_count));
    let has_no_column = row.cells.len() > width || columns.header.text(after_count).is_empty();
    let is_split = delimiter == ',' && is_digits(count) && is_digits(next) && next.len() == 3;
    ensure!(
        !(is_split && has_no_column),
        "the count could be {count} or \"{count},{next}\": write it without a separator"
    );
    // If its last column is empty, a row that has moved right has nothing beyond the header.
    let shift = row.cells.len().saturating_sub(usual_width);
    let is_shifted = shift > 0 && counts::quantity(row.text(columns.quantity + shift)).is_ok();
    ensure!(
        !is_shifted && (width..row.cells.len()).all(|at| row.text(at).is_empty()),
        "it has {} cells, and the header has {width}: put quotes around a value with {delimiter:?}",
        row.cells.len()
    );
    let is_row = |line: &str| {
        let cells = Vec::from_iter(line.split(delimiter));
        let count = cells
            .get(columns.quantity)
            .filter(|_| cells.len() > columns.sku);
        count.is_some_and(|count| counts::quantity(count.trim()).is_ok())
    };
    let has_rows = |at| row.text(at).split(['\r', '\n']).skip(1).any(is_row);
    ensure!(
        !(0..row.cells.len()).any(has_rows),
        "a quote is not closed, and takes in the rows below it"
    );
    Ok(())
}
