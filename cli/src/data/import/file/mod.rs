//! Reads a file of counts as warehouses and spreadsheets save it, and refuses what it would have to
//! guess at.

mod columns;
mod counts;
mod delimited;
#[cfg(test)]
mod tests;
mod workbook;

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, ensure};

pub use self::counts::{Count, Counts};

const MOST_BYTES: u64 = 256 * 1024 * 1024;
const MOST_PROBLEMS_SHOWN: usize = 20;
/// How a zip file starts, and how a workbook of before 2007 does.
const WORKBOOK_SIGNATURES: [&[u8]; 2] = [b"PK\x03\x04", b"\xd0\xcf\x11\xe0"];

/// What the user has named, where the usual names do not do.
#[derive(Default)]
pub struct Names<'a> {
    pub sheet: Option<&'a str>,
    pub sku: Option<&'a str>,
    pub quantity: Option<&'a str>,
}

struct Row {
    line: usize,
    cells: Vec<Cell>,
}

enum Cell {
    /// Without the spaces around it.
    Text(String),
    /// The digits of a whole number that the sheet may show otherwise, and why.
    Doubtful(String, &'static str),
    /// What a workbook has that is neither text nor a whole number, such as "a date".
    Other(String),
}

impl Row {
    /// Empty if there is no such cell, or it is [`Cell::Other`].
    fn text(&self, column: usize) -> &str {
        match self.cells.get(column) {
            Some(Cell::Text(text) | Cell::Doubtful(text, _)) => text,
            _ => "",
        }
    }
}

/// The first lines that are wrong, each with its cause.
#[derive(Debug, Default)]
pub struct Problems {
    shown: Vec<(usize, String)>,
    pub count: usize,
}

impl Problems {
    pub fn add(&mut self, line: usize, cause: impl fmt::Display) {
        self.count += 1;
        if self.shown.len() < MOST_PROBLEMS_SHOWN {
            self.shown.push((line, cause.to_string()));
        }
    }

    pub fn check(self) -> Result<()> {
        ensure!(self.count == 0, "it has rows that cannot be taken:{self}");
        Ok(())
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        for (line, cause) in &self.shown {
            write!(formatter, "\n  line {line}: {cause}")?;
        }
        match self.count - self.shown.len() {
            0 => Ok(()),
            more => write!(formatter, "\n  and {more} more"),
        }
    }
}

pub fn read(path: &Path, names: &Names) -> Result<Counts> {
    let mut bytes = Vec::new();
    (File::open(path)?.take(MOST_BYTES + 1)).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= MOST_BYTES,
        "it is larger than {} MiB: split it",
        MOST_BYTES >> 20
    );
    parse(&bytes, names)
}

fn parse(bytes: &[u8], names: &Names) -> Result<Counts> {
    match WORKBOOK_SIGNATURES.iter().any(|it| bytes.starts_with(it)) {
        true => workbook::read(bytes, names),
        false => delimited::read(bytes, names),
    }
}
