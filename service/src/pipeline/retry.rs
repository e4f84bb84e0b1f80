//! Attempts a batch until each of its writes has an outcome.

use std::collections::BTreeSet;

use super::{Batch, Exclusion, Fault, Pending, Pipeline};
use crate::value::Error;
use crate::workload::{Key, Stop};

/// How often to go back to a failing database to learn what became of a commit.
const MOST_OUTAGES: u32 = 6;
const OUTAGE_PAUSE_MS: u64 = 25;
/// Enough to find one bad write in the largest batch, twice over. After this many parts with the
/// same key have been refused in a row, the key is taken to be the cause.
const MOST_BROKEN_PARTS: usize = 16;

impl Pipeline {
    /// One write or one key may be why a batch fails, and must not take the others with it. So a
    /// batch that cannot be committed is split, until the cause is alone.
    pub async fn run(&self, writes: Vec<Pending>, exclusion: &dyn Exclusion) {
        let (mut parts, mut broken) = (vec![Batch::new(self.clone(), writes)], Vec::new());
        while let Some(mut batch) = parts.pop() {
            let size = batch.writes.len();
            match batch.persist(exclusion).await {
                Ok(()) => broken.clear(),
                Err(Fault::Broken(error)) => {
                    let key = batch.common_key();
                    let failures = broken.iter().filter(|it| key.is_some() && **it == key);
                    let is_hopeless = failures.count() >= MOST_BROKEN_PARTS
                        || batch.now_ms() > batch.deadline_ms();
                    broken.push(key);
                    match size == 1 || is_hopeless {
                        true => batch.stop(error.into(), |_| true),
                        false => parts.extend(batch.halves()),
                    }
                }
                Err(Fault::Conflict) if !batch.contested.is_empty() => {
                    let contested = std::mem::take(&mut batch.contested);
                    batch.send_round(&contested);
                    parts.push(batch);
                }
                Err(_) if size == 1 => batch.stop(Stop::Again, |_| true),
                Err(_) => parts.extend(batch.halves()),
            }
        }
    }
}

impl Batch {
    /// Finishes every write, or gives up with a fault that a smaller batch may not meet.
    async fn persist(&mut self, exclusion: &dyn Exclusion) -> Result<(), Fault> {
        let runtime = self.pipeline.runtime.clone();
        let (mut conflicts, mut outages) = (0, 0);
        while !self.writes.is_empty() {
            self.pipeline.database.set_deadline(self.deadline_ms());
            let start_ms = self.now_ms();
            let pause_ms = match self.try_once(exclusion).await {
                Ok(()) => 0,
                Err(Fault::Conflict | Fault::Deadlock(_) | Fault::Locked) => {
                    conflicts += 1;
                    let now_ms = self.now_ms();
                    self.stop(Error::busy().into(), |it| now_ms > it.deadline_ms);
                    match exclusion.longest_pause_ms(conflicts, now_ms - start_ms) {
                        Some(longest_ms) => runtime.between(0, longest_ms),
                        None if self.writes.is_empty() => 0,
                        None => return Err(Fault::Conflict),
                    }
                }
                Err(Fault::Outage(error)) => {
                    outages += 1;
                    // Only a write in doubt is worth the wait, and it gets one look even if late.
                    let now_ms = self.now_ms();
                    self.stop(error.into(), |it| {
                        let is_late = outages > 1 && now_ms > it.deadline_ms;
                        !it.write.idempotency.in_doubt || outages > MOST_OUTAGES || is_late
                    });
                    OUTAGE_PAUSE_MS << (outages - 1)
                }
                Err(fault) => return Err(fault),
            };
            let pause_ms = pause_ms.min(self.deadline_ms().saturating_sub(self.now_ms()));
            if pause_ms > 0 {
                runtime.sleep(pause_ms).await;
            }
        }
        Ok(())
    }

    async fn try_once(&mut self, exclusion: &dyn Exclusion) -> Result<(), Fault> {
        self.look_up().await?;
        if !self.writes.is_empty() {
            let decisions = exclusion.attempt(self).await?;
            (self.writes.drain(..).zip(decisions)).for_each(|(it, decision)| it.finish(decision));
        }
        Ok(())
    }

    fn stop(&mut self, stop: Stop, is_over: impl Fn(&Pending) -> bool) {
        for pending in self.writes.extract_if(.., |pending| is_over(pending)) {
            pending.finish(Err(stop.clone()));
        }
    }

    /// Sends the writes that have any of `keys` back, so that the others need not wait for them.
    pub fn send_round(&mut self, keys: &BTreeSet<Key>) {
        self.stop(Stop::Again, |it| {
            it.keys.iter().any(|key| keys.contains(key))
        });
        self.keys = self.writes.iter().flat_map(|it| it.keys.clone()).collect();
    }

    /// The first key of its writes, if they share that.
    fn common_key(&self) -> Option<Key> {
        let key = self.writes.first()?.keys.first()?;
        let is_common = self.writes.iter().all(|it| it.keys.first() == Some(key));
        is_common.then(|| key.clone())
    }

    /// Splits between two keys if it can, since one may be the cause. The later half comes first,
    /// for a stack.
    fn halves(mut self) -> [Self; 2] {
        let writes = &mut self.writes;
        writes.sort_by(|a, b| a.keys.first().cmp(&b.keys.first()));
        let middle = writes.len() / 2;
        let is_border = |at: &usize| writes[at - 1].keys.first() != writes[*at].keys.first();
        let border = (1..writes.len())
            .filter(is_border)
            .min_by_key(|at| at.abs_diff(middle));
        let later = writes.split_off(border.unwrap_or(middle));
        [later, self.writes].map(|writes| Self::new(self.pipeline.clone(), writes))
    }
}
