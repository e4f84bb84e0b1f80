//! Times, amounts and identifiers.

use std::fmt::{Debug, Display};

use fencepost_service::{Decimal, Id, Time};
use serde::de::DeserializeOwned;

/// What is accepted means the same after being written again.
pub fn check(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    survives_writing::<Time>(&text);
    survives_writing::<Decimal>(&text);
    survives_writing::<Id>(&text);
}

fn survives_writing<T: DeserializeOwned + Display + Debug + PartialEq>(text: &str) {
    if let Ok(value) = crate::parse::<T>(text) {
        assert_eq!(value, crate::parse(&value.to_string()).unwrap());
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::generate::{NAME, damaged, seeded};

    const AMOUNT: &str = r"[1-9][0-9]{0,11}(\.[0-9]{0,7}[1-9])?";

    fn time() -> impl Strategy<Value = Time> {
        (0..250_000_000_000_000i64).prop_map(Time::from_ms)
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn an_offset_moves_the_time(time in time(), hours in 0..24i64, plus in "[+ ]", t in "[Tt ]") {
            let text = time.to_string().replace('T', &t).replace('Z', &format!("{plus}{hours:02}:00"));
            prop_assert_eq!(crate::parse::<Time>(&text)?.ms(), time.ms() - hours * 3_600_000);
        }

        #[test]
        fn an_amount_keeps_every_digit_as_text_or_as_a_number(amount in AMOUNT) {
            prop_assert_eq!(&crate::parse::<Decimal>(&amount)?.to_string(), &amount);
            prop_assert_eq!(serde_json::from_str::<Decimal>(&amount)?.to_string(), amount);
        }

        #[test]
        fn damage_is_refused_or_harmless(
            bytes in damaged(prop_oneof![time().prop_map(|time| time.to_string()), AMOUNT, NAME]),
        ) {
            check(&bytes);
        }
    }
}
