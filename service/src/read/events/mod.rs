//! Reading the feed.

pub(super) mod api;

use fencepost::sql::{Row, Statement};
use serde_json::value::RawValue;

use self::api::{After, Event, EventQuery, Events};
use super::expiry::Expiring;
use super::page::fitting;
use crate::limits::{DEFAULT_PAGE_ITEMS, PAGE_BYTES};
use crate::service::Service;
use crate::sql::{Filter, row};
use crate::value::{Code, Error, Result, Time};

/// Where a tenant's feed stands.
struct Feed {
    swept_id: i64,
    last_id: i64,
    /// What has run out of time, and has no event for that yet.
    due: Vec<Expiring>,
}

impl Service {
    /// The events after a place in the feed. It does not wait. If there are none, the follower has
    /// every expiry until now.
    pub async fn events(&self, query: &EventQuery) -> Result<Events> {
        let mut feed = self.feed().await?;
        let after = match query.after.unwrap_or(After::Start) {
            After::Start => feed.swept_id,
            After::Now => feed.last_id,
            After::Event(id) if id < feed.swept_id => return Err(swept()),
            After::Event(id) if id > feed.last_id => return Err(ahead()),
            After::Event(id) => id,
        };
        let limit = query.limit.map_or(DEFAULT_PAGE_ITEMS, |limit| limit.0) as i64;
        // A follower that is a page behind has no use for more events yet.
        while !feed.due.is_empty() && feed.last_id < after + limit {
            let scope = self.scope();
            let mut expired = Ok(0);
            for kind in feed.due {
                expired = expired.and(self.expire_some(kind, scope.filter(), &scope.clock()).await);
            }
            feed = self.feed().await?;
            // What is due now may have been extended. Otherwise there is an event to show.
            if feed.last_id > after {
                break;
            }
            // Only now, so that a key which stays locked does not hide the events of the others.
            expired?;
        }
        let items = match feed.last_id.min(after + limit) {
            until if until > after => self.events_between(after, until).await?,
            _ => Vec::new(),
        };
        let next = (after + items.len() as i64).to_string();
        Ok(Events { items, next })
    }

    /// One statement, so that an expiry is either due or counted.
    async fn feed(&self) -> Result<Feed> {
        let scope = self.scope();
        let count = |kind: Expiring| {
            let due = kind.due(scope, scope.filter(), &scope.clock(), 1);
            let sql = format!("SELECT COUNT(*) FROM ({}) AS due", due.sql);
            Statement { sql, ..due }
        };
        let ends = ["swept_id", "last_id"];
        let ends = ends.map(|end| (scope.filter()).read(&format!("SELECT {end} FROM feeds"), ""));
        let (mut columns, mut params) = (Vec::new(), Vec::new());
        for part in ends.into_iter().chain(Expiring::ALL.map(count)) {
            columns.push(format!("COALESCE(({}), 0) AS c{}", part.sql, columns.len()));
            params.extend(part.params);
        }
        let select = Statement::read(format!("SELECT {}", columns.join(", ")));
        let row = self.one_row(select.bind_all(params)).await?;
        let due = Expiring::ALL.into_iter().zip(2..);
        let due = due.filter(|(_, column)| row.int(*column) != Ok(0));
        Ok(Feed {
            swept_id: row.int(0)?,
            last_id: row.int(1)?,
            due: due.map(|(kind, _)| kind).collect(),
        })
    }

    /// Those of the ids from `after` to `until` that fit a page.
    async fn events_between(&self, after: i64, until: i64) -> Result<Vec<Event>> {
        let (filter, order) = (self.scope().filter(), "ORDER BY last_id, place");
        let up_to = |last: &str, params| -> Filter {
            let later = filter.clone().and("last_id > ?", row![after]);
            later.and(&format!("last_id <= {last}"), params)
        };
        let last = (filter.clone().and("last_id >= ?", row![until]))
            .read("SELECT MIN(last_id) FROM events", "");
        let sizes = up_to(&format!("({})", last.sql), last.params);
        let sizes = sizes.read(
            "SELECT last_id, OCTET_LENGTH(body) AS bytes FROM events",
            order,
        );
        let sizes = self.rows(sizes).await?;
        let (count, bytes) = fitting(&sizes, |row| Ok(row.int(1)? as usize), PAGE_BYTES)?;
        self.backends.admit(bytes)?;
        let last_id = sizes[..count].last().ok_or_else(swept)?.int(0)?;

        let select = "SELECT last_id, body, \
            (SELECT swept_id FROM feeds WHERE feeds.tenant = events.tenant) AS swept_id FROM events";
        let rows = (self.rows(up_to("?", row![last_id]).read(select, order))).await?;
        if rows.first().ok_or_else(swept)?.int(2)? > after {
            return Err(swept());
        }
        let mut events = Vec::new();
        for parts in rows.chunk_by(|a, b| a.0[0] == b.0[0]) {
            events.extend(stored(parts)?.filter(|(id, _)| (after + 1..=until).contains(id)));
        }
        Ok(events.into_iter().map(|(_, event)| event).collect())
    }
}

/// The events in rows that share their `last_id`, each with its number.
fn stored(parts: &[Row]) -> Result<impl Iterator<Item = (i64, Event)> + use<>> {
    let list = parts.iter().map(|part| part.text(1));
    let list: String = list.collect::<Result<_, _>>()?;
    let events: Vec<(String, i64, Box<RawValue>)> = serde_json::from_str(&list)?;
    let ids = parts[0].int(0)? + 1 - events.len() as i64..;
    Ok(ids.zip(events).map(|(id, (r#type, at, data))| {
        let event = Event {
            id: id.to_string(),
            r#type,
            at: Time::from_ms(at),
            data,
        };
        (id, event)
    }))
}

const START_OVER: &str = "start from `after=now`, and then read the current state";

fn swept() -> Error {
    let detail = format!("the events that follow `after` are no longer kept: {START_OVER}");
    Error::new(Code::CursorExpired, detail)
}

fn ahead() -> Error {
    let detail = format!(
        "`after` is past the end of this feed, as when the database has been restored: {START_OVER}"
    );
    Error::new(Code::CursorExpired, detail)
}
