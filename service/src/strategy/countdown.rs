//! `redis-lua`: a count in Redis turns surplus buyers away before they reach a lane.
//!
//! The count only ever refuses; the database still decides every sale. It lives for a second, and
//! whoever finds it missing brings back a new one. So a wiped Redis, a lost message or a crash
//! is mended within that second, and a restock or a failed commit at once.

use std::sync::LazyLock;

use fencepost::Runtime;
use fencepost::redis::{Redis, Script};

use crate::observer::{Event, Observer, Step};
use crate::pipeline::Write;
use crate::settings::Tenant;
use crate::value::{Error, Id, Result};
use crate::workload::stock::api::Stock;
use crate::workload::stock::{key, sold_out};
use crate::workload::{Answer, Command};

const LIFE_MS: &str = "1000";

static ADMIT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("admit.lua")));
static REPORT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("report.lua")));

/// The counts of one tenant of one deployment, as one write uses them.
pub(crate) struct Countdown<'a> {
    pub redis: Redis,
    pub tenant: &'a Tenant,
    pub deployment: &'a str,
    pub observer: &'a dyn Observer,
    pub runtime: &'a dyn Runtime,
}

pub(crate) enum Admission {
    /// There is no count, and this buyer is to bring one back. The mark tells it from later ones.
    Scout {
        mark: String,
    },
    Counted,
    /// It is no sale that Redis can judge, or another buyer is bringing the count.
    Uncounted,
}

impl Countdown<'_> {
    /// Fails if the write is a sale of more units than are left.
    pub async fn admit(&self, write: &Write) -> Result<Admission> {
        // Redis cannot know that a repeat has bought already.
        let sale = write.command.as_decrease();
        let Some((sku, quantity)) = sale.filter(|_| write.idempotency.is_only_send()) else {
            return Ok(Admission::Uncounted);
        };
        let (mark, start_ms) = (format!("?{}", write.id), self.runtime.now_ms());
        let (count, units) = (self.count_of(sku), quantity.to_string());
        let reply = self
            .redis
            .eval(&ADMIT, &[&count], &[&units, &mark, LIFE_MS])
            .await;
        self.observer.note(Event::StoreCalls(1));
        self.observer.note(Event::Ended(Step::Wait, start_ms));
        Ok(match reply?.as_str().unwrap_or_default() {
            "scout" => Admission::Scout { mark },
            "counted" => Admission::Counted,
            other => match other.parse() {
                Ok(left) => {
                    self.observer.note(Event::Decided(0));
                    self.observer.work().await;
                    return Err(sold_out(sku, quantity, left));
                }
                Err(_) => Admission::Uncounted,
            },
        })
    }

    /// Brings the counts in line with what came of an admitted write.
    pub async fn settle(&self, admission: Admission, command: &Command, result: &Result<Answer>) {
        let stale = match (admission, command.as_decrease()) {
            (Admission::Scout { mark }, Some((sku, _))) => {
                if let Some(available) = available(result) {
                    self.observer.note(Event::StoreCalls(1));
                    let (count, units) = (self.count_of(sku), available.to_string());
                    drop(self.redis.eval(&REPORT, &[&count], &[&mark, &units]).await);
                }
                return;
            }
            (Admission::Counted, Some((sku, _))) if result.is_err() => vec![sku.clone()],
            _ => command.restocked(result.as_ref().ok()),
        };
        if !stale.is_empty() {
            self.observer.note(Event::StoreCalls(1));
            let counts = Vec::from_iter(stale.iter().map(|sku| self.count_of(sku)));
            super::try_to_delete(&self.redis, &counts).await;
        }
    }

    fn count_of(&self, sku: &Id) -> String {
        let (key, deployment) = (key(sku).of(self.tenant), self.deployment);
        format!("fencepost:countdown:{key}:{deployment}")
    }
}

/// What a decrease learnt from the database.
fn available(result: &Result<Answer>) -> Option<i64> {
    match result {
        Ok(answer) => Some(serde_json::from_str::<Stock>(&answer.body).ok()?.available),
        Err(Error { available, .. }) => *available,
    }
}
