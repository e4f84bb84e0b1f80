//! Upstash's `allow-key-locking` script flag, which stock Redis rejects.
//!
//! A script with the flag is rewritten. That changes its SHA, so the gateway remembers which one
//! stands for the client's. Forgetting is harmless: the client gets NOSCRIPT and sends the text.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use crate::policy;

const FLAG: &str = "allow-key-locking";
const MAX_REMEMBERED_SCRIPTS: usize = 10_000;

/// Refuses undeclared keys as Upstash does. It is one line, so errors keep their line numbers.
static KEY_CHECK: LazyLock<String> = LazyLock::new(|| {
    let exempt: Vec<_> = policy::commands_without_leading_key().collect();
    let lua = include_str!("key_locking.lua").replace("EXEMPT", &exempt.join(" "));
    lua.lines().flat_map(|line| [line.trim(), " "]).collect()
});

type Sha = Vec<u8>;

#[derive(Default)]
pub struct Scripts {
    rewritten_by_original: Mutex<HashMap<Sha, Sha>>,
}

impl Scripts {
    /// Fits an admitted command to stock Redis. For a `SCRIPT LOAD` that was rewritten, gives
    /// the SHA that the client expects in reply.
    pub fn adapt(&self, command: &mut [Vec<u8>]) -> Option<Sha> {
        let (name, arguments) = command.split_first_mut()?;
        match name.as_slice() {
            b"EVAL" | b"EVAL_RO" => drop(self.rewrite(arguments.first_mut()?)),
            b"EVALSHA" | b"EVALSHA_RO" => self.translate(arguments.first_mut()?),
            b"SCRIPT" if policy::starts_with_any(arguments, &["LOAD"]) => {
                return self.rewrite(arguments.get_mut(1)?);
            }
            b"SCRIPT" => arguments.iter_mut().for_each(|sha| self.translate(sha)),
            _ => {}
        }
        None
    }

    fn rewrite(&self, script: &mut Vec<u8>) -> Option<Sha> {
        let rewritten = without_flag(script)?;
        let (original_sha, rewritten_sha) = (sha(script), sha(&rewritten));
        *script = rewritten;
        let mut remembered = self.remembered();
        if remembered.len() >= MAX_REMEMBERED_SCRIPTS {
            remembered.clear();
        }
        remembered.insert(original_sha.clone(), rewritten_sha);
        Some(original_sha)
    }

    fn translate(&self, sha: &mut Sha) {
        if let Some(rewritten) = self.remembered().get(&sha.to_ascii_lowercase()) {
            sha.clone_from(rewritten);
        }
    }

    fn remembered(&self) -> MutexGuard<'_, HashMap<Sha, Sha>> {
        let locked = self.rewritten_by_original.lock();
        locked.unwrap_or_else(PoisonError::into_inner)
    }
}

fn without_flag(script: &[u8]) -> Option<Vec<u8>> {
    let script = str::from_utf8(script.strip_prefix(b"#!lua ")?).ok()?;
    let (options, body) = script.split_once('\n')?;
    let flags = options.trim().strip_prefix("flags=")?.split(',');
    let (removed, kept): (Vec<_>, Vec<_>) = flags.partition(|flag| *flag == FLAG);
    let rewritten = || format!("#!lua flags={}\n{}{body}", kept.join(","), *KEY_CHECK);
    (!removed.is_empty()).then(|| rewritten().into_bytes())
}

fn sha(script: &[u8]) -> Sha {
    let digest = sha1_smol::Sha1::from(script).digest();
    digest.to_string().into_bytes()
}
