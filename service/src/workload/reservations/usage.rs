//! How many seats of a resource are taken, and how many are free, over time.
//!
//! A booking of `[start, end)` keeps its seats until `end` plus the resource's buffer. It fits if
//! there is room at the busiest instant of that time, however many others it overlaps.

use std::collections::BTreeMap;

use super::api::Resource;
use crate::value::{Id, Time};

/// Some seats during `[start, end)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Span {
    pub start: Time,
    pub end: Time,
    pub seats: i64,
}

impl Resource {
    pub(crate) fn undeclared(id: &Id) -> Self {
        Self {
            id: id.clone(),
            capacity: 1,
            buffer_minutes: 0,
        }
    }

    /// The reservations that can be in the way of one of `[start, end)` overlap this time.
    pub(crate) fn reach(&self, start: Time, end: Time) -> (Time, Time) {
        (self.before_buffer(start), self.after_buffer(end))
    }

    /// The most seats that `booked` keep at any instant that a booking of `[start, end)` would.
    pub(super) fn busiest(&self, booked: &[Span], start: Time, end: Time) -> i64 {
        let (taken, end) = (self.taken(booked), self.after_buffer(end));
        let met = taken.iter().filter(|it| it.start < end && start < it.end);
        met.map(|it| it.seats).max().unwrap_or(0)
    }

    /// Cuts `[from, to)` wherever the number of free seats changes. A booking fits if each stretch
    /// that it overlaps has its seats, since a stretch allows for the buffer that would follow.
    pub(crate) fn free(&self, booked: &[Span], from: Time, to: Time) -> Vec<Span> {
        let mut changes = BTreeMap::from([(from, Vec::new()), (to, Vec::new())]);
        for taken in self.taken(booked) {
            for (time, step) in [(self.before_buffer(taken.start), 1), (taken.end, -1)] {
                let steps = changes.entry(time.clamp(from, to)).or_default();
                steps.push((taken.seats, step));
            }
        }
        let (mut levels, mut free) = (BTreeMap::new(), Vec::<Span>::new());
        for ((&start, steps), &end) in changes.iter().zip(changes.keys().skip(1)) {
            for &(seats, step) in steps {
                *levels.entry(seats).or_insert(0) += step;
            }
            while levels
                .last_key_value()
                .is_some_and(|(_, count)| *count == 0)
            {
                levels.pop_last();
            }
            let seats = self.capacity - levels.last_key_value().map_or(0, |(seats, _)| *seats);
            match free.last_mut() {
                Some(last) if last.seats == seats => last.end = end,
                _ => free.push(Span { start, end, seats }),
            }
        }
        free
    }

    /// The seats that `booked` keep, as spans that are in order and do not overlap.
    fn taken(&self, booked: &[Span]) -> Vec<Span> {
        let mut changes = BTreeMap::new();
        for span in booked {
            *changes.entry(span.start).or_insert(0) += span.seats;
            *changes.entry(self.after_buffer(span.end)).or_insert(0) -= span.seats;
        }
        let (mut seats, mut taken) = (0, Vec::new());
        for ((&start, change), &end) in changes.iter().zip(changes.keys().skip(1)) {
            seats += change;
            taken.push(Span { start, end, seats });
        }
        taken
    }

    fn before_buffer(&self, time: Time) -> Time {
        time.plus_seconds(-60 * self.buffer_minutes)
    }

    fn after_buffer(&self, time: Time) -> Time {
        time.plus_seconds(60 * self.buffer_minutes)
    }
}
