use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

pub fn seeded() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// Good input with a few bytes removed, added or replaced.
pub fn damaged(good: impl Strategy<Value: Into<Vec<u8>>>) -> impl Strategy<Value = Vec<u8>> {
    // Digits and punctuation keep more of the input parseable than other bytes do.
    let byte = prop_oneof![any::<u8>(), b'0'..=b'9', b' '..=b'/'];
    let edit = (any::<Index>(), 0..3usize, prop::collection::vec(byte, 0..3));
    (good, prop::collection::vec(edit, 1..4)).prop_map(|(good, edits)| {
        let mut bytes: Vec<u8> = good.into();
        for (place, removed, added) in edits {
            let start = place.index(bytes.len() + 1);
            bytes.splice(start..bytes.len().min(start + removed), added);
        }
        bytes
    })
}

/// Text that is a valid identifier or lock name.
pub const NAME: &str = r#"[\PC&&[^.]][\PC"\\, ]{0,30}"#;
