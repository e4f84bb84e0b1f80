//! As much of PostgreSQL's protocol as the driver uses.

use std::ffi::CStr;

use bytes::{Buf, BufMut};
use fencepost::sql::{Row, Rows, SqlError, SqlErrorKind, Statement, Value};

const INT8: u32 = 20;
const TEXT: u32 = 25;

/// The statements of a pipeline, or `None` for the start-up message, which alone has no tag.
pub fn read_pipeline(mut bytes: &[u8]) -> Option<Vec<Statement>> {
    if bytes[0] == 0 {
        return None;
    }
    let (mut statements, mut types) = (Vec::new(), Vec::new());
    while bytes.has_remaining() {
        let (tag, length) = (bytes.get_u8(), bytes.get_u32() as usize);
        let mut body = bytes.split_off(..length - 4).unwrap();
        match tag {
            b'P' => {
                let (_name, sql) = (read_text(&mut body), read_text(&mut body));
                statements.push(Statement::read(sql));
                types = Vec::from_iter((0..body.get_u16()).map(|_| body.get_u32()));
            }
            b'B' => statements.last_mut().unwrap().params = read_params(body, &types),
            _ => {}
        }
    }
    Some(statements)
}

fn read_text<'a>(body: &mut &'a [u8]) -> &'a str {
    let text = CStr::from_bytes_until_nul(body).unwrap().to_str().unwrap();
    body.advance(text.len() + 1);
    text
}

fn read_params(mut body: &[u8], types: &[u32]) -> Vec<Value> {
    let (_portal, _statement) = (read_text(&mut body), read_text(&mut body));
    let formats = usize::from(body.get_u16());
    body.advance(2 * formats + 2);
    let read = |kind: &u32| match usize::try_from(body.get_i32()) {
        Err(_) => Value::Null,
        Ok(_) if *kind == INT8 => Value::Int(body.get_i64()),
        Ok(length) => (str::from_utf8(body.split_off(..length).unwrap()).unwrap()).into(),
    };
    types.iter().map(read).collect()
}

/// No password is asked for.
pub fn welcome() -> Vec<u8> {
    let mut reply = Vec::new();
    write(&mut reply, b'R', &[0; 4]);
    write_ready(&mut reply);
    reply
}

pub fn write_rows(reply: &mut Vec<u8>, rows: &Rows) {
    write(reply, b'1', &[]);
    write(reply, b'2', &[]);
    if rows.is_empty() {
        write(reply, b'n', &[]);
    } else {
        write(reply, b'T', &description(rows));
    }
    for row in rows.iter() {
        write(reply, b'D', &cells(row));
    }
    write(reply, b'C', format!("DONE {}\0", rows.changed).as_bytes());
    write_ready(reply);
}

pub fn write_error(reply: &mut Vec<u8>, error: &SqlError) {
    let code = match error.kind {
        SqlErrorKind::Unique => "23505",
        SqlErrorKind::NotNull => "23502",
        SqlErrorKind::Deadlock => "40P01",
        SqlErrorKind::Other => "P0001",
        _ => "55P03",
    };
    let fields = format!("SERROR\0C{code}\0M{error}\0\0");
    write(reply, b'E', fields.as_bytes());
    write_ready(reply);
}

/// SQLite's columns have no types, so they are read off the values.
fn description(rows: &[Row]) -> Vec<u8> {
    let (mut body, columns) = (Vec::new(), rows[0].0.len());
    body.put_u16(columns as u16);
    for column in 0..columns {
        let is_number = rows.iter().any(|row| row.int(column).is_ok());
        // No name, no table and no position; the type; no size, no modifier, and any format.
        body.put_bytes(0, 7);
        body.put_u32(if is_number { INT8 } else { TEXT });
        body.put_bytes(0, 8);
    }
    body
}

fn cells(Row(values): &Row) -> Vec<u8> {
    let mut body = Vec::new();
    body.put_u16(values.len() as u16);
    for value in values {
        let bytes: Option<&[u8]> = match value {
            Value::Null => None,
            Value::Int(number) => Some(&number.to_be_bytes()),
            Value::Text(text) => Some(text.as_bytes()),
        };
        body.put_i32(bytes.map_or(-1, |bytes| bytes.len() as i32));
        body.put_slice(bytes.unwrap_or_default());
    }
    body
}

fn write_ready(reply: &mut Vec<u8>) {
    write(reply, b'Z', b"I");
}

fn write(reply: &mut Vec<u8>, tag: u8, body: &[u8]) {
    reply.put_u8(tag);
    reply.put_u32(body.len() as u32 + 4);
    reply.put_slice(body);
}
