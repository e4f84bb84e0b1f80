use std::sync::OnceLock;

use super::{Redis, Value, json};
use crate::Result;

const KEY_LOCKING_LINE: &str = "#!lua flags=allow-key-locking\n";

/// A Lua script. Pass users' text as keys and arguments, never in the source.
pub struct Script {
    source: String,
    digest: OnceLock<String>,
    key_locking_digest: OnceLock<String>,
}

impl Script {
    /// A script with this source.
    pub fn new(source: impl Into<String>) -> Self {
        Self {
            source: source.into(),
            digest: OnceLock::new(),
            key_locking_digest: OnceLock::new(),
        }
    }
}

impl Redis {
    /// Runs a script by its digest, and sends its source only if the server has forgotten it.
    pub async fn eval(&self, script: &Script, keys: &[&str], args: &[&str]) -> Result<Value> {
        let (first_line, digest) = if self.key_locking {
            (KEY_LOCKING_LINE, &script.key_locking_digest)
        } else {
            ("", &script.digest)
        };
        let source = || format!("{first_line}{}", script.source);
        let digest = digest.get_or_init(|| sha1_smol::Sha1::from(source()).digest().to_string());
        let key_count = keys.len().to_string();
        let command =
            |verb: &str, script: &str| json(&[&[verb, script, &key_count], keys, args].concat());

        let mut reply = self.post(&[], command("EVALSHA", digest)).await?;
        let error = reply["error"].as_str().unwrap_or_default();
        if error.starts_with("NOSCRIPT") {
            reply = self.post(&[], command("EVAL", &source())).await?;
        }
        self.result(reply)
    }
}
