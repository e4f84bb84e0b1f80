//! Which rows an import has finished, kept beside its file until all are.
//!
//! Writing a finished row again would put back the units sold since. So each batch is on the disk,
//! with its idempotency key, before it is sent. One with no answer there is sent again as it was, and
//! takes effect once.

use std::collections::HashMap;
use std::fs::{File, TryLockError};
use std::io::{ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use fencepost::runtime;
use fencepost_service::limits::IDEMPOTENCY_MS;
use serde::{Deserialize, Serialize};

use super::file::Count;

const DAY_MS: u64 = 24 * 60 * 60 * 1000;
/// After this, the deployment may have forgotten a batch's key.
const LONGEST_PAUSE_MS: u64 = IDEMPOTENCY_MS as u64 - DAY_MS;

/// One line of the journal.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Entry {
    Begun { url: String, at_ms: u64 },
    Sending(Batch),
    Answered { refused: Vec<String> },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Batch {
    pub key: String,
    pub created: Vec<Item>,
    pub changed: Vec<Item>,
    /// They had their count already, and are not sent.
    pub left: Vec<Item>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Item {
    pub sku: String,
    pub quantity: i64,
}

/// What earlier runs have done.
#[derive(Default)]
pub struct Earlier {
    /// The count that each finished SKU was given.
    pub finished: HashMap<String, i64>,
    pub unanswered: Option<Batch>,
}

pub struct Journal {
    path: PathBuf,
    url: String,
    /// Locked while this process lives.
    file: File,
}

impl Journal {
    pub fn open(path: &Path, url: &str, is_afresh: bool) -> Result<(Self, Earlier)> {
        let mut options = File::options();
        let file = options.read(true).append(true).create(true).open(path);
        let mut file = file.with_context(|| {
            format!("cannot keep progress in {path:?}: give another place with --progress")
        })?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => bail!("another import is using {path:?}"),
            locked => locked?,
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        let (earlier, kept) = Earlier::parse(&bytes, path, url, is_afresh)?;
        file.set_len(kept as u64)?;
        let (path, url) = (path.into(), url.into());
        Ok((Self { path, url, file }, earlier))
    }

    pub fn sending(&mut self, batch: &Batch) -> Result<()> {
        if self.is_empty() {
            let (url, at_ms) = (self.url.clone(), now_ms());
            self.add(&Entry::Begun { url, at_ms })?;
        }
        self.add(&Entry::Sending(batch.clone()))?;
        Ok(self.file.sync_data()?)
    }

    pub fn answered(&mut self, refused: Vec<String>) -> Result<()> {
        self.add(&Entry::Answered { refused })
    }

    /// The next import of the file then starts afresh.
    pub fn finish(self) -> Result<()> {
        Ok(self.file.set_len(0)?)
    }

    fn add(&mut self, entry: &Entry) -> Result<()> {
        let line = serde_json::to_string(entry)? + "\n";
        let written = self.file.write_all(line.as_bytes());
        written.with_context(|| format!("cannot keep progress in {:?}", self.path))
    }

    fn is_empty(&self) -> bool {
        self.file.metadata().is_ok_and(|it| it.len() == 0)
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        if self.is_empty() {
            // One that is left says that nothing is finished, which does no harm.
            drop(std::fs::remove_file(&self.path));
        }
    }
}

impl Earlier {
    /// Leaves the journal as it is.
    pub fn read(path: &Path, url: &str, is_afresh: bool) -> Result<Self> {
        let bytes = match std::fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            bytes => bytes.with_context(|| format!("cannot read {path:?}"))?,
        };
        Ok(Self::parse(&bytes, path, url, is_afresh)?.0)
    }

    /// Also gives how many of the bytes still count.
    fn parse(bytes: &[u8], path: &Path, url: &str, is_afresh: bool) -> Result<(Self, usize)> {
        let (mut earlier, mut kept) = (Self::default(), 0);
        let start = &br#"{"begun""#[..];
        ensure!(
            bytes.starts_with(start) || start.starts_with(bytes),
            "{path:?} is not the progress of an import: give another place with --progress"
        );
        // A crash can cut the last line short. What that line was about to say was not yet sent.
        let lines = bytes.split_inclusive(|byte| *byte == b'\n');
        for line in lines.filter(|line| line.ends_with(b"\n") && !is_afresh) {
            let entry = serde_json::from_slice(line).map_err(anyhow::Error::from);
            entry
                .and_then(|it| earlier.take(it, url))
                .with_context(|| {
                    format!("cannot resume from {path:?}, and --afresh would write every row")
                })?;
            kept += line.len();
        }
        Ok((earlier, kept))
    }

    fn take(&mut self, entry: Entry, own_url: &str) -> Result<()> {
        match entry {
            Entry::Begun { url, at_ms } => {
                ensure!(url == own_url, "that import was into {url}");
                let age_ms = now_ms().saturating_sub(at_ms);
                ensure!(
                    age_ms < LONGEST_PAUSE_MS,
                    "that import began {} days ago",
                    age_ms / DAY_MS
                );
            }
            Entry::Sending(batch) => self.unanswered = Some(batch),
            Entry::Answered { refused } => {
                if let Some(batch) = self.unanswered.take() {
                    self.finish(batch, &refused);
                }
            }
        }
        Ok(())
    }

    /// A SKU that was written, or may have been, and that `counts` lacks or gives another count.
    pub fn contradicted_by(&self, counts: &[Count]) -> Option<&str> {
        let now: HashMap<_, _> = (counts.iter().map(|it| (it.sku.as_str(), it.quantity))).collect();
        let batches = self.unanswered.iter();
        let sent = batches.flat_map(|it| it.created.iter().chain(&it.changed).chain(&it.left));
        (sent.map(|it| (&it.sku, &it.quantity)).chain(&self.finished))
            .filter(|(sku, quantity)| now.get(sku.as_str()) != Some(quantity))
            .map(|(sku, _)| sku.as_str())
            .min()
    }

    pub fn finish(&mut self, batch: Batch, refused: &[String]) {
        let items = [batch.created, batch.changed, batch.left].into_iter();
        let items = items.flatten().filter(|it| !refused.contains(&it.sku));
        (self.finished).extend(items.map(|it| (it.sku, it.quantity)));
    }
}

fn now_ms() -> u64 {
    let runtime = runtime::system();
    runtime.now_ms().saturating_sub(runtime.ahead_ms())
}
