//! MySQL's reply to a query.

use fencepost::sql::decode_mysql_reply;

/// A verdict never rests on bytes that have not arrived, and the rows of a result are of one width.
pub fn check(bytes: &[u8]) {
    let verdict = decode_mysql_reply(bytes);
    for length in [bytes.len() / 2, bytes.len().saturating_sub(1)] {
        let early = decode_mysql_reply(&bytes[..length]);
        assert!(early == Ok(None) || early == verdict);
    }
    if let Ok(Some(rows)) = verdict {
        assert!(rows.iter().all(|row| row.0.len() == rows[0].0.len()));
    }
}

#[cfg(test)]
mod tests {
    use fencepost::sql::{Row, Value};
    use proptest::prelude::*;

    use super::*;
    use crate::generate::{damaged, seeded};

    const BIGINT: u8 = 0x08;
    const VARCHAR: u8 = 0xfd;
    const END: &[u8] = b"\xfe\0\0\x02\0";

    /// Rows of a number and a text. Some texts look like numbers, and some need a longer length.
    fn rows() -> impl Strategy<Value = Vec<Row>> {
        let number = prop_oneof![Just(Value::Null), any::<i64>().prop_map(Value::Int)];
        let text = r"[0-9]{0,3}|\PC{0,9}|x{248,254}".prop_map(Value::Text);
        let row = (number, prop_oneof![1 => Just(Value::Null), 4 => text]);
        prop::collection::vec(row.prop_map(|(n, text)| Row(vec![n, text])), 0..5)
    }

    fn cell(value: &Value) -> Vec<u8> {
        let text = match value {
            Value::Null => return vec![0xfb],
            Value::Int(number) => number.to_string(),
            Value::Text(text) => text.clone(),
        };
        match (text.len() as u16).to_le_bytes() {
            [short @ ..=250, 0] => [&[short], text.as_bytes()].concat(),
            [low, high] => [&[0xfc, low, high], text.as_bytes()].concat(),
        }
    }

    fn reply(rows: &[Row]) -> Vec<u8> {
        let column = |kind| {
            [
                &b"\x03def\0\0\0\x01n\0\x0c\x3f\0\x14\0\0\0"[..],
                &[kind],
                &[0; 5],
            ]
            .concat()
        };
        let head = [vec![2], column(BIGINT), column(VARCHAR), END.to_vec()];
        let rows = rows.iter().map(|row| row.0.iter().flat_map(cell).collect());
        let packets = head.into_iter().chain(rows).chain([END.to_vec()]);
        let framed = |packet: Vec<u8>| [&(packet.len() as u32).to_le_bytes(), &packet[..]].concat();
        packets.flat_map(framed).collect()
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn rows_come_back_whole_and_not_before_the_last_byte(rows in rows()) {
            let bytes = reply(&rows);
            prop_assert_eq!(decode_mysql_reply(&bytes)?.unwrap().rows, rows);
            prop_assert_eq!(decode_mysql_reply(&bytes[..bytes.len() - 1])?, None);
        }

        #[test]
        fn damage_is_refused_or_harmless(bytes in damaged(rows().prop_map(|rows| reply(&rows)))) {
            check(&bytes);
        }
    }
}
