//! Excel's and OpenDocument's workbooks.

use std::collections::HashSet;
use std::io::Cursor;

use anyhow::{Context, Result, bail};
use calamine::{Data, DataRef, Reader, SheetType, SheetVisible, Sheets, Xlsx};

use super::columns;
use super::counts::{self, Counts};
use super::{Cell, Names, Row};
use crate::data::spreadsheet::is_digits;

/// A spreadsheet keeps 15 digits of a number.
const LEAST_ROUNDED: f64 = 1e15;
/// No format is longer.
const MOST_DIGITS: usize = 255;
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
        return Ok(Vec::from_iter(cells.map(|(row, column, value)| {
            (place(row, column), cell(value, None))
        })));
    };
    // A range would take memory for every empty cell up to a stray one in the last row.
    let (mut reader, mut cells) = (workbook.worksheet_cells_reader(sheet)?, Vec::new());
    while let Some((stored, style)) = reader.next_cell_with_style_id()? {
        let (place, value) = (
            stored.get_position(),
            Data::from(stored.get_value().clone()),
        );
        if value != Data::Empty && place.1 < MOST_COLUMNS {
            let format = (reader.styles().get(style)).and_then(|it| it.number_format.as_ref());
            let code = format.map_or("", |format| &format.format_code);
            cells.push((place, cell(&value, Some(code))));
        }
    }
    drop(reader);
    let uncalculated = uncalculated(workbook, sheet)?;
    cells.retain(|(place, _)| !uncalculated.contains(place));
    let what = "a formula that may never have been calculated";
    cells.extend(
        uncalculated
            .into_iter()
            .map(|place| (place, Cell::Other(what.into()))),
    );
    cells.sort_by_key(|(place, _)| *place);
    Ok(cells)
}

/// A program that writes formulas without calculating them saves no result, or 0 for every one.
fn uncalculated(workbook: &mut Xlsx<Cursor<&[u8]>>, sheet: &str) -> Result<HashSet<(u32, u32)>> {
    let mut reader = workbook.worksheet_cells_reader(sheet)?;
    let (mut places, mut zeros, mut has_results) = (HashSet::new(), Vec::new(), false);
    while let Some(cell) = reader.next_cell_with_formula_metadata()? {
        match cell.value {
            _ if cell.formula.is_none() || cell.pos.1 >= MOST_COLUMNS => {}
            DataRef::Empty => drop(places.insert(cell.pos)),
            DataRef::Float(0.0) | DataRef::Int(0) => zeros.push(cell.pos),
            _ => has_results = true,
        }
    }
    if !has_results {
        places.extend(zeros);
    }
    Ok(places)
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

/// A whole number as the format `code` shows it: `00000` shows 123 as 00123. Thousands and decimals
/// are left out.
fn whole_number(number: i64, code: Option<&str>) -> Cell {
    let Some(code) = code else {
        let doubt = "is a number, whose leading zeros cannot be read from this kind of workbook: \
            save it as xlsx or CSV";
        return Cell::Doubtful(number.to_string(), doubt);
    };
    // Later sections are for negative numbers and text, and brackets hold a colour or a locale.
    let section = code.split(';').next().unwrap_or_default();
    let mut rest = section.rsplit(']').next().unwrap_or_default().chars();
    let (mut digits, mut is_fraction) = (0, false);
    while let Some(sign) = rest.next() {
        match sign {
            '0' if !is_fraction && digits < MOST_DIGITS => digits += 1,
            '.' if !is_fraction => is_fraction = true,
            // The next character only gives a width, or fills the cell.
            '_' | '*' => drop(rest.next()),
            'E' if digits == 1 => break,
            '0' | '#' | '?' | ',' | ' ' | '@' | '\\' => {}
            _ if section.eq_ignore_ascii_case("General") => break,
            _ => {
                let doubt = "is a number that its format shows with other characters: \
                    save the sheet as CSV, or enter the SKU as text";
                return Cell::Doubtful(number.to_string(), doubt);
            }
        }
    }
    Cell::Text(format!("{number:0digits$}"))
}

/// `format` is `None` if it cannot be read.
fn cell(value: &Data, format: Option<&str>) -> Cell {
    match value {
        Data::Empty => Cell::Text(String::new()),
        // The cell says that these digits are text, as an apostrophe does in CSV.
        Data::String(text) if is_digits(text.trim()) => Cell::Text(format!("'{}", text.trim())),
        Data::String(text) => Cell::Text(text.trim().into()),
        Data::Int(number) => cell(&Data::Float(*number as f64), format),
        Data::Float(number) if number.abs() >= LEAST_ROUNDED => {
            Cell::Other(format!("the rounded number {number:E}"))
        }
        Data::Float(number) if number.fract() == 0.0 => whole_number(*number as i64, format),
        Data::Float(number) => Cell::Other(format!("the number {number}")),
        Data::Bool(truth) => Cell::Other(format!("the truth value {truth}")),
        Data::Error(error) => Cell::Other(format!("the error {error}")),
        Data::DateTime(_) | Data::DateTimeIso(_) | Data::DurationIso(_) => {
            Cell::Other("a date or a time".into())
        }
    }
}
