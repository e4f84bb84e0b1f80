//! Excel's and OpenDocument's workbooks.

use std::io::Cursor;

use anyhow::{Context, Result, bail};
use calamine::{Data, Reader, SheetType, SheetVisible, Sheets, Style};

use super::columns;
use super::counts::{self, Counts};
use super::{Cell, Names, Row};
use crate::data::spreadsheet::is_digits;

/// A spreadsheet keeps 15 digits of a number.
const LEAST_ROUNDED: f64 = 1e15;
/// Excel's last is XFD.
const MOST_COLUMNS: u32 = 16_384;

/// A cell, after its row and its column.
type Placed = ((u32, u32), Cell);

pub fn read(bytes: &[u8], names: &Names) -> Result<Counts> {
    let mut workbook = calamine::open_workbook_auto_from_rs(Cursor::new(bytes))
        .context("it is a damaged workbook, one with a password, or an archive")?;
    let sheets = workbook.sheets_metadata().iter().filter(|sheet| {
        let is_shown = sheet.visible == SheetVisible::Visible && sheet.typ == SheetType::WorkSheet;
        names.sheet.map_or(is_shown, |name| name == sheet.name)
    });
    let sheets = Vec::from_iter(sheets.map(|sheet| sheet.name.clone()));
    if let (Some(name), []) = (names.sheet, &*sheets) {
        bail!(
            "it has no sheet {name:?}, only {:?}",
            workbook.sheet_names()
        );
    }

    let mut found = Vec::new();
    for name in sheets {
        let in_sheet = || format!("sheet {name:?}");
        let mut rows = rows(filled_cells(&mut workbook, &name).with_context(in_sheet)?);
        if let Some(columns) = columns::find(&mut rows, names).with_context(in_sheet)? {
            let counts = counts::read(&mut rows, &columns, &|_| Ok(())).with_context(in_sheet);
            found.push((name, counts));
        }
    }
    if let [(a, _), (b, _), ..] = &*found {
        bail!("both the sheets {a:?} and {b:?} have counts: choose with --sheet");
    }
    let (name, counts) = found.pop().with_context(|| columns::not_found(names))?;
    let Counts { source, rows } = counts?;
    let source = format!("{source} of the sheet {name:?}");
    Ok(Counts { source, rows })
}

/// Row by row.
fn filled_cells(workbook: &mut Sheets<Cursor<&[u8]>>, sheet: &str) -> Result<Vec<Placed>> {
    let Sheets::Xlsx(workbook) = workbook else {
        let range = workbook.worksheet_range(sheet)?;
        let (top, left) = range.start().unwrap_or_default();
        let place = |row, column| (top + row as u32, left + column as u32);
        let cells = range.used_cells();
        return Ok(Vec::from_iter(
            cells.map(|(row, column, value)| (place(row, column), cell(value, 0))),
        ));
    };
    // A range would take memory for every empty cell up to a stray one in the last row.
    let (mut reader, mut cells) = (workbook.worksheet_cells_reader(sheet)?, Vec::new());
    while let Some((stored, style)) = reader.next_cell_with_style_id()? {
        let (place, value) = (
            stored.get_position(),
            Data::from(stored.get_value().clone()),
        );
        if value != Data::Empty && place.1 < MOST_COLUMNS {
            cells.push((
                place,
                cell(&value, least_digits(reader.styles().get(style))),
            ));
        }
    }
    cells.sort_by_key(|(place, _)| *place);
    Ok(cells)
}

fn rows(cells: Vec<Placed>) -> impl Iterator<Item = Row> {
    let mut rest = cells.into_iter().peekable();
    std::iter::from_fn(move || {
        let ((row, _), mut cells) = (rest.peek()?.0, Vec::new());
        while let Some(((_, column), cell)) = rest.next_if(|(place, _)| place.0 == row) {
            cells.resize_with(column as usize, || Cell::Text(String::new()));
            cells.push(cell);
        }
        let line = row as usize + 1;
        Some(Row { line, cells })
    })
}

/// The format `00000` shows 123 as 00123.
fn least_digits(style: Option<&Style>) -> usize {
    let format = style.and_then(|style| style.number_format.as_ref());
    let code = format.map_or("", |format| &format.format_code);
    let is_zeros = code.len() <= u8::MAX.into() && code.bytes().all(|byte| byte == b'0');
    if is_zeros { code.len() } else { 0 }
}

fn cell(value: &Data, digits: usize) -> Cell {
    match value {
        Data::Empty => Cell::Text(String::new()),
        // The cell says that these digits are text, as an apostrophe does in CSV.
        Data::String(text) if is_digits(text.trim()) => Cell::Text(format!("'{}", text.trim())),
        Data::String(text) => Cell::Text(text.trim().into()),
        Data::Int(number) => cell(&Data::Float(*number as f64), digits),
        Data::Float(number) if number.abs() >= LEAST_ROUNDED => {
            Cell::Other(format!("the rounded number {number:E}"))
        }
        Data::Float(number) if number.fract() == 0.0 => {
            Cell::Text(format!("{:0digits$}", *number as i64))
        }
        Data::Float(number) => Cell::Other(format!("the number {number}")),
        Data::Bool(truth) => Cell::Other(format!("the truth value {truth}")),
        Data::Error(error) => Cell::Other(format!("the error {error}")),
        Data::DateTime(_) | Data::DateTimeIso(_) | Data::DurationIso(_) => {
            Cell::Other("a date or a time".into())
        }
    }
}
