//! What must hold for each parser, whatever it is given.
//!
//! Each module's `check` is called by its fuzz target, and by its seeded property tests with
//! damaged copies of good input. `PROPTEST_CASES` sets how many cases those run.

pub mod cursor;
pub mod event_stream;
#[cfg(test)]
mod generate;
pub mod lease;
pub mod mysql_reply;
pub mod token;
pub mod value;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::de::DeserializeOwned;

/// Reads `text` as it would be read from a JSON string.
fn parse<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    serde_json::from_str(&serde_json::to_string(text)?)
}

/// The bytes as text and as base64, so that a fuzzer reaches both layers of an encoded value.
fn plain_and_encoded(bytes: &[u8]) -> [String; 2] {
    let plain = String::from_utf8_lossy(bytes).into_owned();
    [plain, URL_SAFE_NO_PAD.encode(bytes)]
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    let mut tokio = tokio::runtime::Builder::new_current_thread();
    tokio.enable_time().build().unwrap().block_on(work)
}
