use std::sync::OnceLock;

use super::{Redis, Reply, Value, result};
use crate::Result;

const KEY_LOCKING_LINE: &str = "#!lua flags=allow-key-locking\n";

/// A Lua script. Pass users' text as keys and arguments, never in the source.
pub struct Script {
    source: String,
    digest: OnceLock<String>,
    key_locking_digest: OnceLock<String>,
}

/// The keys and arguments of one run of a script.
pub(crate) struct ScriptCall {
    pub keys: Vec<String>,
    pub args: Vec<String>,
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
        let owned = |words: &[&str]| words.iter().map(|&word| word.into()).collect();
        let (keys, args) = (owned(keys), owned(args));
        let mut replies = self.eval_each(script, &[ScriptCall { keys, args }]).await;
        replies.remove(0)
    }

    /// Runs a script once for each call, in one request. Each call must be safe to repeat.
    pub(crate) async fn eval_each(
        &self,
        script: &Script,
        calls: &[ScriptCall],
    ) -> Vec<Result<Value>> {
        let (first_line, digest) = if self.key_locking {
            (KEY_LOCKING_LINE, &script.key_locking_digest)
        } else {
            ("", &script.digest)
        };
        let source = || format!("{first_line}{}", script.source);
        let digest = digest.get_or_init(|| sha1_smol::Sha1::from(source()).digest().to_string());
        let is_forgotten =
            |reply: &Reply| matches!(reply, Err(said) if said.starts_with("NOSCRIPT"));
        let counts = Vec::from_iter(calls.iter().map(|call| call.keys.len().to_string()));
        let mut loading = None::<String>;
        loop {
            let mut commands = Vec::with_capacity(calls.len());
            for (call, key_count) in calls.iter().zip(&counts) {
                let mut words = Vec::with_capacity(3 + call.keys.len() + call.args.len());
                words.extend_from_slice(&match &loading {
                    // The first command loads the script for the rest.
                    Some(source) if commands.is_empty() => ["EVAL", source, key_count],
                    _ => ["EVALSHA", digest, key_count],
                });
                for word in call.keys.iter().chain(&call.args) {
                    words.push(word);
                }
                commands.push(words);
            }
            let commands = Vec::from_iter(commands.iter().map(Vec::as_slice));
            match self.send(&commands).await {
                Ok(replies) if loading.is_none() && replies.iter().any(is_forgotten) => {}
                Ok(replies) => return replies.into_iter().map(result).collect(),
                Err(error) => return vec![Err(error); calls.len()],
            }
            loading = Some(source());
        }
    }
}
