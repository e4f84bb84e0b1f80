//! The cursor of a list.

use fencepost_service::Cursor;

/// It is refused by name, or it means the same after being written again.
pub fn check(bytes: &[u8]) {
    for text in crate::plain_and_encoded(bytes) {
        match crate::parse::<Cursor>(&text) {
            Ok(cursor) => assert_eq!(cursor, crate::parse(&cursor.to_string()).unwrap()),
            Err(error) => assert!(error.to_string().contains("`next`"), "{error}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;
    use crate::generate::{NAME, damaged, seeded};

    const EXACT: i64 = 1 << 53;

    fn sort_key() -> impl Strategy<Value = String> {
        let number = (1 - EXACT..EXACT).prop_map(Value::from);
        let part = prop_oneof![number, NAME.prop_map(Value::from)];
        prop::collection::vec(part, 1..4).prop_map(|parts| Value::from(parts).to_string())
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_sort_key_comes_back_whole(key in sort_key()) {
            let [_, text] = crate::plain_and_encoded(key.as_bytes());
            prop_assert_eq!(crate::parse::<Cursor>(&text)?.to_string(), text);
        }

        #[test]
        fn a_number_that_d1_would_round_is_refused(number in prop_oneof![EXACT.., ..=-EXACT]) {
            let [_, text] = crate::plain_and_encoded(format!("[{number}]").as_bytes());
            prop_assert!(crate::parse::<Cursor>(&text).is_err());
        }

        #[test]
        fn damage_is_refused_or_harmless(bytes in damaged(sort_key())) {
            check(&bytes);
        }
    }
}
