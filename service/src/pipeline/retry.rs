//! What to do when an attempt fails.

use fencepost::sql::{SqlError, SqlErrorKind};

use super::{Round, Run, Snapshot, Verdict};
use crate::{Error, Service, Strategy, strategy};

/// How often to go back to a failing database to learn what became of a commit.
const MOST_OUTAGES: u32 = 6;
const OUTAGE_PAUSE_MS: u64 = 25;
/// With nothing to order them, a crowd gets through only if its retries are spread wide. This many
/// of the longest pauses fit in a wait, so a longer wait serves a larger crowd.
const OPTIMISTIC_PAUSES_A_WAIT: u64 = 6;
/// Where others are kept away, a conflict is rare, and those behind wait for the pause.
const LONGEST_PAUSE_MS: u64 = 20;

/// Why an attempt ended without verdicts.
pub(crate) enum Fault {
    /// A version had moved, or the idempotency key was taken.
    Conflict,
    Deadlock(Error),
    /// A back end was busy, down or silent.
    Outage(Error),
    /// The database refused a statement, or holds data that makes no sense.
    Broken(Error),
}

impl From<SqlError> for Fault {
    fn from(error: SqlError) -> Self {
        match error.kind {
            _ if error.is_constraint() => Self::Conflict,
            SqlErrorKind::Deadlock => Self::Deadlock(error.into()),
            SqlErrorKind::Other => Self::Broken(error.into()),
            _ => Self::Outage(error.into()),
        }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Outage(error)
    }
}

/// Attempts `runs` together until each has a verdict or has run out of time. It may start from
/// the state that an earlier call returned.
pub(crate) async fn settle(
    service: &Service,
    runs: Vec<&mut Run>,
    reusable: Option<Snapshot>,
) -> Option<Snapshot> {
    let mut round = Round {
        service,
        runs,
        reusable,
    };
    let (mut conflicts, mut outages) = (0, 0);
    while !round.runs.is_empty() {
        service.database.set_deadline(round.deadline_ms());
        let start_ms = service.now_ms();
        let pause_ms = match strategy::exclude(&mut round).await {
            Ok(()) => {
                round.adopt_proposals();
                return round.reusable;
            }
            Err(Fault::Broken(_)) if round.runs.len() > 1 => {
                // One command may be the cause, and must not take the others with it.
                for run in round.runs {
                    Box::pin(settle(service, vec![run], None)).await;
                }
                return None;
            }
            Err(Fault::Deadlock(error)) if !service.settings.strategy.is_safe() => {
                round.fail(&error, |_| true);
                0
            }
            Err(Fault::Conflict | Fault::Deadlock(_)) => {
                conflicts += 1;
                let now_ms = service.now_ms();
                round.fail(&Error::busy(), |run| now_ms > run.deadline_ms);
                conflict_pause_ms(service, conflicts, now_ms - start_ms)
            }
            Err(Fault::Outage(error) | Fault::Broken(error)) => {
                outages += 1;
                // Only a commit in doubt is worth the wait, and it gets one look even if late.
                let is_late = |run: &Run| outages > 1 && service.now_ms() > run.deadline_ms;
                round.fail(&error, |run| {
                    !run.job.commit_in_doubt || outages > MOST_OUTAGES || is_late(run)
                });
                OUTAGE_PAUSE_MS << (outages - 1)
            }
        };
        let pause_ms = pause_ms.min(round.deadline_ms().saturating_sub(service.now_ms()));
        if pause_ms > 0 {
            service.runtime.sleep(pause_ms).await;
        }
    }
    None
}

/// Full jitter, in units of what the attempt took, since that is how long it is open to others.
fn conflict_pause_ms(service: &Service, conflicts: u32, attempt_ms: u64) -> u64 {
    let longest_ms = match service.settings.strategy {
        Strategy::Optimistic => service.settings.wait_ms / OPTIMISTIC_PAUSES_A_WAIT,
        _ if conflicts == 1 => 0,
        _ => LONGEST_PAUSE_MS,
    };
    let window_ms = attempt_ms.max(1) << conflicts.min(16);
    service.runtime.between(0, window_ms.min(longest_ms))
}

impl Round<'_> {
    fn adopt_proposals(&mut self) {
        for run in &mut self.runs {
            run.verdict = run.proposal.take();
            // Its record was found, or its keys were raised past any commit in doubt.
            if matches!(
                run.verdict,
                Some(Verdict::Answered(_) | Verdict::Refused(_))
            ) {
                run.job.commit_in_doubt = false;
            }
        }
    }

    fn fail(&mut self, error: &Error, is_over: impl Fn(&Run) -> bool) {
        self.runs.retain_mut(|run| {
            if is_over(run) {
                run.verdict = Some(Verdict::Refused(error.clone()));
                for value in &mut run.trace.values {
                    value.written = None;
                }
            }
            run.verdict.is_none()
        });
    }
}
