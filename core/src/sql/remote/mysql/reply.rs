//! The reply to a query, parsed without any I/O.

use std::io;

use mysql_common::constants::ColumnType;
use mysql_common::io::ParseBuf;
use mysql_common::packets::Column;

use super::super::driver::{Reply, is_statements_fault, unavailable};
use super::packets::Inbox;
use crate::sql::{Row, Rows, SqlError, SqlErrorKind, Value};

pub(super) const OK: u8 = 0x00;
pub(super) const ERROR: u8 = 0xff;
const END: u8 = 0xfe;
const NULL: u8 = 0xfb;
/// A row can start with the same byte as an end marker, but is then at least this long.
const END_BYTES_BELOW: usize = 9;

/// Decodes the framed packets that a MySQL server sends in reply to one query, or returns `None` if
/// they are not all there. It is public so that it can be fuzzed.
#[doc(hidden)]
pub fn decode_mysql_reply(bytes: &[u8]) -> Result<Option<Rows>, SqlError> {
    let (mut inbox, mut parser) = (Inbox::holding(bytes), ReplyParser::default());
    while let Some(packet) = inbox.pop().map_err(unavailable)? {
        if let Some(reply) = parser.feed(&packet).map_err(unavailable)? {
            return reply.map(Some);
        }
    }
    Ok(None)
}

#[derive(Default)]
pub(super) struct ReplyParser {
    expecting: Part,
    columns: Vec<ColumnType>,
    rows: Vec<Row>,
}

#[derive(Clone, Copy, Default)]
enum Part {
    #[default]
    Header,
    Columns {
        left: u64,
    },
    Rows,
}

impl ReplyParser {
    /// Takes the next packet, and returns the reply if that was its last.
    pub fn feed(&mut self, packet: &[u8]) -> io::Result<Option<Reply>> {
        let is_end = packet.first() == Some(&END) && packet.len() < END_BYTES_BELOW;
        match (self.expecting, packet) {
            (_, [ERROR, body @ ..]) => return Ok(Some(Err(refusal(body)))),
            (Part::Header, [OK, body @ ..]) => {
                let changed = ParseBuf(body)
                    .checked_eat_lenenc_int()
                    .ok_or_else(malformed)?;
                return Ok(Some(Ok(Rows {
                    rows: Vec::new(),
                    changed,
                })));
            }
            (Part::Header, _) => {
                // A request for a local file reads as 0 columns, and is refused with the rest.
                let count = ParseBuf(packet)
                    .checked_eat_lenenc_int()
                    .filter(|count| *count > 0);
                self.expecting = Part::Columns {
                    left: count.ok_or_else(malformed)?,
                };
            }
            (Part::Columns { left: 0 }, _) if is_end => self.expecting = Part::Rows,
            (Part::Columns { left: 0 }, _) => return Err(malformed()),
            (Part::Columns { left }, _) => {
                self.columns
                    .push(ParseBuf(packet).parse::<Column>(())?.column_type());
                self.expecting = Part::Columns { left: left - 1 };
            }
            (Part::Rows, _) if is_end => {
                return Ok(Some(Ok(Rows {
                    rows: std::mem::take(&mut self.rows),
                    changed: 0,
                })));
            }
            (Part::Rows, _) => self.rows.push(row(&self.columns, packet)?),
        }
        Ok(None)
    }
}

fn row(columns: &[ColumnType], packet: &[u8]) -> io::Result<Row> {
    let mut rest = ParseBuf(packet);
    let cells = columns.iter().map(|column| cell(*column, &mut rest));
    let cells = cells.collect::<io::Result<_>>()?;
    if rest.is_empty() {
        Ok(Row(cells))
    } else {
        Err(malformed())
    }
}

fn cell(column: ColumnType, rest: &mut ParseBuf<'_>) -> io::Result<Value> {
    if let [NULL, after @ ..] = rest.0 {
        rest.0 = after;
        return Ok(Value::Null);
    }
    let bytes = rest.checked_eat_lenenc_str().ok_or_else(malformed)?;
    let text = std::str::from_utf8(bytes).map_err(io::Error::other)?;
    Ok(match text.parse() {
        Ok(number) if column.is_numeric_type() => Value::Int(number),
        _ => Value::Text(text.to_owned()),
    })
}

/// Reads the body of an error packet. Before login it has no SQLSTATE.
pub(super) fn refusal(body: &[u8]) -> SqlError {
    let Some((number, rest)) = body.split_first_chunk() else {
        return unavailable(malformed());
    };
    let number = u16::from_le_bytes(*number);
    let (class, message) = match rest {
        [b'#', _, _, _, _, _, message @ ..] => (&rest[1..3], message),
        message => (&[][..], message),
    };
    let kind = match number {
        1062 | 1586 => SqlErrorKind::Unique,
        1048 => SqlErrorKind::NotNull,
        // The second is a deadlock of named locks.
        1213 | 3058 => SqlErrorKind::Deadlock,
        // The others are MySQL's and MariaDB's limits on a statement's time.
        1205 | 3024 | 1969 => SqlErrorKind::LockTimeout,
        // An account's quotas, which have the SQLSTATE of a syntax error.
        1203 | 1226 => SqlErrorKind::Unavailable,
        // A statement that is too large, or a value that is missing, mistyped or fails a check.
        1153 | 1364 | 1366 | 3819 => SqlErrorKind::Other,
        _ if str::from_utf8(class).is_ok_and(is_statements_fault) => SqlErrorKind::Other,
        _ => SqlErrorKind::Unavailable,
    };
    SqlError {
        kind,
        code: Some(number.to_string()),
        message: String::from_utf8_lossy(message).into_owned(),
    }
}

pub(super) fn malformed() -> io::Error {
    io::Error::other("the server's reply is not MySQL's protocol")
}
