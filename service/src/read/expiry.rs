//! Records the expiries that a read is about to show. A confirm that was decided in time may still be
//! on its way, and would otherwise undo them: of the two commits, the second now fails on the versions.

use fencepost::sql::{Row, Statement};
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::limits::{PAGE_BYTES, PAGE_ITEMS};
use crate::service::Service;
use crate::sql::{Filter, Scope};
use crate::value::{Code, Error, Id, Result};
use crate::workload::reservations::Alteration;
use crate::workload::stock::tables::lines_bytes;
use crate::workload::{Command, Ending};

/// About a thousand lines, and so as many keys.
const MOST_BYTES_OF_LINES: usize = 24 * 1024;

/// What can run out of time.
#[derive(Clone, Copy)]
pub(super) enum Expiring {
    Holds,
    Reservations,
}

impl Expiring {
    pub const ALL: [Self; 2] = [Self::Holds, Self::Reservations];

    /// Selects the ids and the sizes of the first `most` that meet `filter` and have run out by `time`,
    /// which is an expression.
    pub fn due(self, scope: Scope, filter: Filter, time: &str, most: usize) -> Statement {
        let (table, bytes, condition, until) = match self {
            Self::Holds => (
                "holds",
                lines_bytes(scope.dialect),
                "AND status = 'held'",
                "expires_at",
            ),
            Self::Reservations => (
                "reservations",
                "OCTET_LENGTH(metadata)".into(),
                "",
                "held_until",
            ),
        };
        filter.read(
            &format!("SELECT id, {bytes} AS bytes FROM {table}"),
            &format!("{condition} AND {until} <= {time} ORDER BY {until} LIMIT {most}"),
        )
    }

    fn most_bytes(self) -> usize {
        match self {
            Self::Holds => MOST_BYTES_OF_LINES,
            Self::Reservations => PAGE_BYTES / 4,
        }
    }

    pub fn command(self, id: Id) -> Command {
        match self {
            Self::Holds => Command::end_hold(id, Ending::Expire),
            Self::Reservations => Command::alter_reservation(id, Alteration::End(Ending::Expire)),
        }
    }
}

/// What a list says once it has made [its commits](Service::most_expiry_commits).
pub(super) fn still_expiring() -> Error {
    let detail = "many holds have just expired, and that is being recorded; ask again";
    Error::new(Code::Busy, detail)
}

impl Service {
    /// Records the expiry of some of the holds and reservations that have run out, and says of how
    /// many. No answer depends on it, but the first reader of the feed would meet them all.
    pub async fn record_expiries(&self) -> Result<usize> {
        let (scope, mut count) = (self.scope(), 0);
        for kind in Expiring::ALL {
            count += self
                .expire_some(kind, scope.filter(), &scope.clock())
                .await?;
        }
        Ok(count)
    }

    /// How many a list may make, of a Worker's 50 subrequests. Each expires hundreds, and outside a
    /// lane takes a call for every lock and every load.
    pub(super) fn most_expiry_commits(&self) -> usize {
        if self.settings.strategy.has_lanes() {
            10
        } else {
            4
        }
    }

    /// Afterwards each that meets `filter` is stored with the status that it had when this began. Any
    /// is expired only once, and the sweep leaves few.
    pub(super) async fn expire_all(&self, kind: Expiring, filter: Filter) -> Result<()> {
        let clock = Statement::read(format!("SELECT {} AS clock", self.scope().clock()));
        let now = self.one_row(clock).await?.int(0)?.to_string();
        for _ in 0..self.most_expiry_commits() {
            if self.expire_some(kind, filter.clone(), &now).await? == 0 {
                return Ok(());
            }
        }
        Err(still_expiring())
    }

    /// Expires as many of those that are [due](Expiring::due) as fit in a commit, and says how many.
    pub(super) async fn expire_some(
        &self,
        kind: Expiring,
        filter: Filter,
        time: &str,
    ) -> Result<usize> {
        let due = kind.due(self.scope(), filter, time, PAGE_ITEMS);
        let due = self.rows(due).await?;
        let size = |row: &Row| Ok(row.optional_int(1)?.unwrap_or(0) as usize);
        let (count, _) = super::page::fitting(&due, size, kind.most_bytes())?;
        if count > 0 {
            let step = |row: &Row| Ok(kind.command(Id::trusted(row.text(0)?)));
            let steps = due[..count].iter().map(step).collect::<Result<_>>()?;
            let _: IgnoredAny = self.record_expiry(Command::transaction(steps)).await?;
        }
        Ok(count)
    }

    /// Runs `expire`, and returns what that left.
    pub(super) async fn record_expiry<T: DeserializeOwned>(&self, expire: Command) -> Result<T> {
        match Box::pin(self.write(expire, None)).await.result {
            Ok(answer) => Ok(serde_json::from_str(&answer.body)?),
            // A read has no idempotency key to send again.
            Err(error) if error.code == Code::OutcomeUnknown => Err(Error::unavailable(
                "a hold has run out of time, and its expiry could not be recorded",
            )),
            Err(error) => Err(error),
        }
    }
}
