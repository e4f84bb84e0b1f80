//! Excel's and OpenDocument's workbooks.

use std::io::Cursor;

use anyhow::{Context, Result, bail};
use calamine::{Data, Range, Reader, SheetType, SheetVisible, Sheets, StyleRange};

use super::columns;
use super::counts::{self, Counts};
use super::{Cell, Names, Row};

/// A spreadsheet keeps 15 digits of a number.
const LEAST_ROUNDED: f64 = 1e15;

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
        let range = workbook.worksheet_range(&name).with_context(in_sheet)?;
        let styles = match &mut workbook {
            Sheets::Xlsx(workbook) => workbook.worksheet_style(&name).with_context(in_sheet)?,
            _ => StyleRange::empty(),
        };
        let mut rows = rows(&range, &styles);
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

fn rows(range: &Range<Data>, styles: &StyleRange) -> impl Iterator<Item = Row> {
    let (top, left) = range.start().unwrap_or_default();
    range.rows().zip(top..).map(move |(values, row)| {
        let cell = |(value, column)| cell(value, least_digits(styles, (row, column)));
        Row {
            line: row as usize + 1,
            cells: values.iter().zip(left..).map(cell).collect(),
        }
    })
}

/// The format `00000` shows 123 as 00123.
fn least_digits(styles: &StyleRange, place: (u32, u32)) -> usize {
    let format = styles.get(place).and_then(|it| it.number_format.as_ref());
    let code = format.map_or("", |format| &format.format_code);
    let is_zeros = code.len() <= u8::MAX.into() && code.bytes().all(|byte| byte == b'0');
    if is_zeros { code.len() } else { 0 }
}

fn cell(value: &Data, digits: usize) -> Cell {
    match value {
        Data::Empty => Cell::Text(String::new()),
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
