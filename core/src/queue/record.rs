//! Format 2 of a stored queue: a header, and a record for each owner. Fields are parted by tabs,
//! which no owner or label contains. Times are milliseconds since the epoch, on the store's clock.
//!
//! ```text
//! 2      FENCE  LAST_TICKET  LAPSED_AT                            the header
//! OWNER  W      TICKET       CAPACITY   LEASE  HEARD_AT    LABEL  a waiter
//! OWNER  G      FENCE        CAPACITY   SINCE  EXPIRES_AT  LABEL  a grant
//! OWNER  T      UNTIL        ROBBED                               a tombstone; ROBBED is 0 or 1
//! ```
//!
//! Further fields are ignored. `store/redis/records.lua` writes the same records.

use std::str::Split;

use super::Queue;
use super::entries::{Entry, Grant, Tombstone, Waiter};
use crate::status::Holder;

impl Queue {
    /// The stored form of all but the entries.
    pub fn header(&self) -> String {
        let (fence, last_ticket, lapsed_at_ms) = (self.fence, self.last_ticket, self.lapsed_at_ms);
        format!("2\t{fence}\t{last_ticket}\t{lapsed_at_ms}")
    }

    /// The stored form of this owner's entry, if it has one.
    pub fn record(&self, owner: &str) -> Option<String> {
        let (kind, first, capacity, [third, fourth], label) = match self.get(owner)? {
            Entry::Waiter(it) => {
                let times = [it.lease_ms, it.heard_at_ms];
                ("W", it.ticket, it.capacity, times, &it.label)
            }
            Entry::Grant(it) => {
                let times = [it.since_ms, it.expires_at_ms];
                ("G", it.fence, it.capacity, times, &it.label)
            }
            Entry::Tombstone(it) => {
                let (until_ms, was_robbed) = (it.until_ms, u32::from(it.was_robbed));
                return Some(format!("{owner}\tT\t{until_ms}\t{was_robbed}"));
            }
        };
        Some(format!(
            "{owner}\t{kind}\t{first}\t{capacity}\t{third}\t{fourth}\t{label}"
        ))
    }

    /// Everyone who has an entry.
    pub fn owners(&self) -> impl Iterator<Item = &str> {
        self.by_owner.iter().map(|(owner, _)| owner.as_str())
    }

    /// Reads a header and records, unless one is damaged or of another format.
    pub fn from_records<'a>(header: &str, records: impl Iterator<Item = &'a str>) -> Option<Self> {
        let mut fields = Fields(header.strip_prefix("2\t")?.split('\t'));
        let mut queue = Self::default();
        queue.fence = fields.number()?;
        queue.last_ticket = fields.number()?;
        queue.lapsed_at_ms = fields.number()?;
        for record in records {
            let (owner, entry) = parse(record)?;
            queue.put(owner, Some(entry));
        }
        Some(queue)
    }
}

/// What the record of a grant tells of its holder.
pub(crate) fn holder_of_record(record: &str, now_ms: u64) -> Option<Holder> {
    parse(record)?.1.holder(now_ms)
}

fn parse(record: &str) -> Option<(&str, Entry)> {
    let mut fields = Fields(record.split('\t'));
    let owner = fields.text()?;
    let entry = match fields.text()? {
        "W" => Entry::Waiter(Waiter {
            ticket: fields.number()?,
            capacity: fields.number()?.try_into().ok()?,
            lease_ms: fields.number()?,
            heard_at_ms: fields.number()?,
            label: fields.text()?.into(),
        }),
        "G" => Entry::Grant(Grant {
            fence: fields.number()?,
            capacity: fields.number()?.try_into().ok()?,
            since_ms: fields.number()?,
            expires_at_ms: fields.number()?,
            label: fields.text()?.into(),
        }),
        "T" => Entry::Tombstone(Tombstone {
            until_ms: fields.number()?,
            was_robbed: fields.number()? == 1,
        }),
        _ => return None,
    };
    Some((owner, entry))
}

struct Fields<'a>(Split<'a, char>);

impl<'a> Fields<'a> {
    fn text(&mut self) -> Option<&'a str> {
        self.0.next()
    }

    fn number(&mut self) -> Option<u64> {
        self.text()?.parse().ok()
    }
}
