//! Reading what is free. It writes nothing: a hold that has run out counts as free, and the booking
//! that takes its seats records its expiry.

use std::collections::{BTreeMap, BTreeSet};

use fencepost::sql::Value;

use crate::limits::{BOOKING_RESOURCES, DEFAULT_PAGE_ITEMS};
use crate::service::Service;
use crate::sql::row;
use crate::value::{BAD_CURSOR, Cursor, Error, Id, Page, Result, Time};
use crate::workload::reservations::api::{Availability, AvailabilityQuery, Resource};
use crate::workload::reservations::usage::Span;
use crate::workload::reservations::windows::{Tally, Windows, too_many};

const MINUTE_MS: i64 = 60_000;

impl Service {
    /// The free stretches, or the free slots of a grid, by resource and then by start.
    pub async fn availability(&self, query: &AvailabilityQuery) -> Result<Page<Availability>> {
        query.check()?;
        let last = query.last()?;
        let is_left = |id: &&Id| {
            last.as_ref()
                .is_none_or(|it| (*id, query.to) > (&it.0, it.1))
        };
        let ids = BTreeSet::from_iter(query.resource.iter().filter(is_left));
        let (ids, mut items) = (Vec::from_iter(ids), Vec::new());
        if ids.is_empty() || query.from == query.to {
            return Ok(Page { items, next: None });
        }
        let declared = self.declared(&ids).await?;
        let mut resources = Vec::new();
        for &id in &ids {
            resources.push(match declared.iter().find(|it| it.id == *id) {
                Some(resource) => resource.clone(),
                None => self.undeclared(id).await?,
            });
        }
        let mut booked = self.booked(&mut resources, query).await?;

        let limit = query.limit.map_or(DEFAULT_PAGE_ITEMS, |limit| limit.0);
        let cursor = |resource: &Id, start: Time| Some(Cursor(row![resource, start]).to_string());
        for resource in &resources {
            let booked = booked.remove(&resource.id).unwrap_or_default();
            let after = last.as_ref().filter(|(id, _)| *id == resource.id);
            let earliest = after.map_or(query.from, |(_, start)| Time::from_ms(start.ms() + 1));
            let free = resource.free(&booked, query.from, query.to);
            for Span { start, end, seats } in query.offers(free, earliest, limit + 1 - items.len())
            {
                if let Some(last) = items.get(limit - 1) {
                    let next = cursor(&last.resource, last.start);
                    return Ok(Page { items, next });
                }
                let resource = resource.id.clone();
                items.push(Availability {
                    resource,
                    start,
                    end,
                    seats,
                });
            }
        }
        let last_read = resources.last().filter(|_| resources.len() < ids.len());
        let next = last_read.and_then(|resource| cursor(&resource.id, query.to));
        Ok(Page { items, next })
    }

    /// Refuses a name that a booking would refuse, which would otherwise be free at all times.
    async fn undeclared(&self, id: &Id) -> Result<Resource> {
        if let Err(refusal) = id.check_new("resource") {
            let own = self.scope().filter().is("resource", id);
            let first = own.read("SELECT id FROM reservations", "ORDER BY starts_at LIMIT 1");
            if self.rows(first).await?.is_empty() {
                return Err(refusal);
            }
        }
        Ok(Resource::undeclared(id))
    }

    /// The live bookings that bear on `query`. If there are too many, it keeps only the first resources.
    async fn booked(
        &self,
        resources: &mut Vec<Resource>,
        query: &AvailabilityQuery,
    ) -> Result<BTreeMap<Id, Vec<Span>>> {
        loop {
            let (mut windows, mut tally) = (Windows::default(), Tally::default());
            for resource in &*resources {
                windows.add(&resource.id, resource.reach(query.from, query.to));
            }
            let mut booked = BTreeMap::<Id, Vec<Span>>::new();
            for row in self.rows(windows.groups(self.scope())).await? {
                let group = tally.read(&row)?;
                if group.lapsed.is_none() {
                    booked.entry(group.resource).or_default().push(group.span);
                }
            }
            match &resources[..] {
                _ if !tally.is_cut_short() => return Ok(booked),
                [only] => {
                    let (id, many) = (only.id.quoted(), too_many());
                    let detail = format!("to: is too far from `from`: in between, {id} has {many}");
                    return Err(Error::invalid(detail));
                }
                _ => resources.truncate(resources.len().div_ceil(5)),
            }
        }
    }
}

impl AvailabilityQuery {
    fn check(&self) -> Result<()> {
        let count = self.resource.len();
        Err(Error::invalid(
            if !(1..=BOOKING_RESOURCES).contains(&count) {
                format!("resource: must be given from 1 to {BOOKING_RESOURCES} times, not {count}")
            } else if self.to < self.from {
                "to: must not be before from".into()
            } else if self.step_minutes.is_some() && self.duration_minutes.is_none() {
                "step_minutes: needs duration_minutes".into()
            } else {
                return Ok(());
            },
        ))
    }

    /// The resource and the start of the last item of the page before.
    fn last(&self) -> Result<Option<(Id, Time)>> {
        match self.cursor.as_ref().map_or(&[][..], |cursor| &cursor.0) {
            [] => Ok(None),
            [Value::Text(id), Value::Int(ms)] => Ok(Some((Id::trusted(id), Time::from_ms(*ms)))),
            _ => Err(Error::invalid(format!("cursor: {BAD_CURSOR}"))),
        }
    }

    /// The first `most` items that start no earlier than `earliest`, from a resource's stretches.
    fn offers(&self, mut free: Vec<Span>, earliest: Time, most: usize) -> Vec<Span> {
        let seats = self.seats.map_or(1, |seats| seats.get());
        free.retain(|stretch| stretch.seats >= seats);
        let Some(duration) = self.duration_minutes else {
            let later = free.into_iter().filter(|it| it.start >= earliest);
            return later.take(most).collect();
        };
        let step_ms = self.step_minutes.unwrap_or(duration).get() * MINUTE_MS;
        let mut slots = Vec::new();
        for run in free.chunk_by(|a, b| a.end == b.start) {
            let first_ms = run[0].start.max(earliest).ms();
            let mut start =
                Time::from_ms(first_ms + (self.from.ms() - first_ms).rem_euclid(step_ms));
            while slots.len() < most {
                let end = start.plus_seconds(duration.get() * 60);
                if end > run[run.len() - 1].end {
                    break;
                }
                let later = run[run.partition_point(|it| it.end <= start)..].iter();
                let met = later.take_while(|it| it.start < end);
                let seats = met.map(|it| it.seats).min().unwrap_or(seats);
                slots.push(Span { start, end, seats });
                start = Time::from_ms(start.ms() + step_ms);
            }
        }
        slots
    }
}
