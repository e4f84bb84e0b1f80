//! `redis-lua`: a count in Redis turns surplus buyers away before they reach the batcher.
//!
//! The count only ever refuses; the database still decides every sale. It lives for a second, and
//! whoever finds it missing brings back a new one. So a wiped Redis, a lost message or a crash
//! is mended within that second, and a restock or a failed commit at once.

use std::sync::LazyLock;

use fencepost::redis::{Redis, Script};

use crate::pipeline::{Job, Report, Verdict};
use crate::workload::Key;
use crate::{Error, Id, Result, Service, Step, Stock, Trace, batch};

const LIFE_MS: &str = "1000";

static ADMIT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("admit.lua")));
static REPORT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("report.lua")));

pub(super) async fn ask(service: &Service, job: Job) -> Report {
    let redis = match service.backends.redis() {
        Ok(redis) => redis,
        Err(error) => return Report::unrun(&job, Verdict::Refused(error)),
    };
    let count_of = |key: &Key| format!("fencepost:countdown:{}", key.of(&service.tenant));
    let counts = Vec::from_iter(job.command.keys().iter().map(count_of));
    match job.command.as_decrease() {
        // Redis cannot know that a repeat has bought already, so it may refuse only what is new.
        Some((sku, quantity)) if job.is_new() => {
            let sku = sku.clone();
            count_down(service, &redis, &counts, job, &sku, quantity).await
        }
        _ if job.command.may_restock() => {
            let mut report = batch::ask(service, job).await;
            forget(&redis, &counts, &mut report.trace).await;
            report
        }
        _ => batch::ask(service, job).await,
    }
}

async fn count_down(
    service: &Service,
    redis: &Redis,
    counts: &[String],
    job: Job,
    sku: &Id,
    quantity: i64,
) -> Report {
    let (count, mark) = ([counts[0].as_str()], format!("?{}", job.id));
    let mut trace = Trace {
        store_calls: 1,
        ..Trace::default()
    };
    let start_ms = service.now_ms();
    let admission = admit(redis, &count, quantity, &mark).await;
    trace.span(Step::Wait, start_ms, service.now_ms());

    let mut report = match &admission {
        Err(error) => Report::unrun(&job, Verdict::Refused(error.clone())),
        Ok(Admission::TurnedAway { left }) => {
            turn_away(service, &job, Error::sold_out(sku, quantity, *left)).await
        }
        Ok(_) => batch::ask(service, job).await,
    };
    trace.continue_with(std::mem::take(&mut report.trace));
    match admission {
        Ok(Admission::Scout) => {
            if let Some(available) = available(&report.verdict) {
                trace.store_calls += 1;
                let found = [mark.as_str(), &available.to_string()];
                drop(redis.eval(&REPORT, &count, &found).await);
            }
        }
        Ok(Admission::Counted) if !matches!(report.verdict, Verdict::Answered(_)) => {
            forget(redis, counts, &mut trace).await;
        }
        _ => {}
    }
    Report { trace, ..report }
}

enum Admission {
    /// There is no count, and this buyer is to bring one back.
    Scout,
    /// Another buyer is bringing one.
    Uncounted,
    Counted,
    TurnedAway {
        left: i64,
    },
}

async fn admit(redis: &Redis, count: &[&str], quantity: i64, mark: &str) -> Result<Admission> {
    let bid = [&quantity.to_string(), mark, LIFE_MS];
    let reply = redis.eval(&ADMIT, count, &bid).await?;
    Ok(match reply.as_str().unwrap_or_default() {
        "scout" => Admission::Scout,
        "counted" => Admission::Counted,
        other => {
            (other.parse()).map_or(Admission::Uncounted, |left| Admission::TurnedAway { left })
        }
    })
}

async fn turn_away(service: &Service, job: &Job, refusal: Error) -> Report {
    let mut report = Report::unrun(job, Verdict::Refused(refusal));
    report.trace.attempts = 1;
    if service.settings.work_ms > 0 {
        let start_ms = service.now_ms();
        service.runtime.sleep(service.settings.work_ms).await;
        report.trace.span(Step::Work, start_ms, service.now_ms());
    }
    report
}

/// What a decrease learnt from the database.
fn available(verdict: &Verdict) -> Option<i64> {
    match verdict {
        Verdict::Answered(answer) => {
            Some(serde_json::from_str::<Stock>(&answer.body).ok()?.available)
        }
        Verdict::Refused(error) => error.available,
        _ => None,
    }
}

async fn forget(redis: &Redis, counts: &[String], trace: &mut Trace) {
    trace.store_calls += 1;
    super::try_to_delete(redis, counts).await;
}
