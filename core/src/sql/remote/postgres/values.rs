//! Values in PostgreSQL's binary format.

use std::error::Error;

use tokio_postgres::types::{FromSql, ToSql, Type};

use crate::sql::{Row, Value};

type Cause = Box<dyn Error + Send + Sync>;

pub(super) fn encode(value: &Value) -> (&(dyn ToSql + Sync), Type) {
    match value {
        Value::Int(number) => (number, Type::INT8),
        Value::Text(text) => (text, Type::TEXT),
        // The server infers the type from where the parameter stands.
        Value::Null => (&None::<&str>, Type::UNKNOWN),
    }
}

pub(super) fn decode(row: &tokio_postgres::Row) -> Result<Row, tokio_postgres::Error> {
    let cells = (0..row.len()).map(|column| row.try_get(column).map(|Cell(value)| value));
    cells.collect::<Result<_, _>>().map(Row)
}

struct Cell(Value);

impl FromSql<'_> for Cell {
    fn from_sql(kind: &Type, raw: &[u8]) -> Result<Self, Cause> {
        Ok(Self(match *kind {
            Type::BOOL => Value::Int(bool::from_sql(kind, raw)?.into()),
            Type::INT2 => Value::Int(i16::from_sql(kind, raw)?.into()),
            Type::INT4 => Value::Int(i32::from_sql(kind, raw)?.into()),
            Type::INT8 => Value::Int(i64::from_sql(kind, raw)?),
            Type::NUMERIC => Value::Int(whole_numeric(raw).ok_or("not a 64-bit integer")?),
            Type::VOID => Value::Null,
            _ if <String as FromSql>::accepts(kind) => Value::Text(String::from_sql(kind, raw)?),
            _ => return Err(format!("cast the {kind} to text or an integer").into()),
        }))
    }

    fn from_sql_null(_: &Type) -> Result<Self, Cause> {
        Ok(Self(Value::Null))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

/// The sum of `BIGINT`s is a `NUMERIC`: a header, then digits in base 10,000.
fn whole_numeric(raw: &[u8]) -> Option<i64> {
    let words: Vec<_> = raw
        .as_chunks()
        .0
        .iter()
        .map(|word| i16::from_be_bytes(*word))
        .collect();
    let [_count, weight, sign, _scale, digits @ ..] = words.as_slice() else {
        return None;
    };
    let sign = match sign {
        0 => 1,
        0x4000 => -1,
        _ => return None,
    };
    let places = usize::try_from(*weight).ok()? + 1;
    if digits.len() > places {
        return None;
    }
    (0..places).try_fold(0_i64, |number, place| {
        let digit = i64::from(digits.get(place).copied().unwrap_or(0));
        number.checked_mul(10_000)?.checked_add(sign * digit)
    })
}
