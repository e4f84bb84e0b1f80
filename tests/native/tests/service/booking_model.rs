//! Holds bookings and availability to a model that counts the seats of each minute.

use std::collections::BTreeMap;
use std::ops::Range;

use fencepost_service::{Code, Command, Id, Status, Strategy, Time};
use proptest::strategy::{Strategy as _, ValueTree};
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use serde_json::{Value as Json, json};

use crate::bookings::availability;
use crate::commands::*;
use crate::engines::Engine;
use crate::rig::{Rig, body};

crate::on_every_database!(bookings_and_availability_agree_with_a_count_of_each_minute);

const RESOURCES: [&str; 3] = ["a", "b", "c"];
const MINUTES: i64 = 120;

fn minute(minute: i64) -> Time {
    Time::from_ms(hour(0).ms() + minute * 60_000)
}

#[derive(Clone)]
struct Booking {
    resource: usize,
    minutes: Range<i64>,
    seats: i64,
    status: Status,
    /// How many more hours it is held for.
    hours_left: i64,
}

#[derive(Clone)]
struct Model {
    /// Each one's capacity and buffer.
    resources: [(i64, i64); 3],
    bookings: BTreeMap<Id, Booking>,
}

/// What a command must do: keep this booking, or be refused with this code and `seats_available`.
type Verdict = Result<Option<Booking>, (Code, Option<i64>)>;

impl Model {
    fn taken(&self, resource: usize, minute: i64, but: Option<&Id>) -> i64 {
        let keeps = |it: &Booking| {
            let kept = it.minutes.start..it.minutes.end + self.resources[resource].1;
            let is_live = matches!(it.status, Status::Held | Status::Confirmed);
            is_live && it.resource == resource && kept.contains(&minute)
        };
        let others = self
            .bookings
            .iter()
            .filter(|(id, it)| Some(*id) != but && keeps(it));
        others.map(|(_, it)| it.seats).sum()
    }

    fn free(&self, resource: usize, minutes: &Range<i64>, but: Option<&Id>) -> i64 {
        let (capacity, buffer) = self.resources[resource];
        let taken = (minutes.start..minutes.end + buffer).map(|at| self.taken(resource, at, but));
        capacity - taken.max().unwrap()
    }

    fn place(&self, booking: Booking, choices: &[usize], own: Option<&Id>) -> Verdict {
        let free = |resource: &usize| self.free(*resource, &booking.minutes, own);
        match choices.iter().find(|it| free(it) >= booking.seats) {
            Some(&resource) => Ok(Some(Booking {
                resource,
                ..booking
            })),
            None => Err((Code::SlotTaken, choices.iter().map(free).max())),
        }
    }

    /// The resource, start, end and seats of each item.
    fn offers(&self, span: Range<i64>, seats: i64, grid: Option<(i64, i64)>) -> Vec<Json> {
        let (length, step) = grid.unwrap_or((1, 1));
        let mut offers: Vec<(usize, Range<i64>, i64)> = Vec::new();
        for resource in 0..RESOURCES.len() {
            for start in (span.start..=span.end - length).step_by(step as usize) {
                let free = self.free(resource, &(start..start + length), None);
                match offers.last_mut() {
                    _ if free < seats => {}
                    Some(last)
                        if grid.is_none()
                            && (last.0, last.1.end, last.2) == (resource, start, free) =>
                    {
                        last.1.end += 1
                    }
                    _ => offers.push((resource, start..start + length, free)),
                }
            }
        }
        let item = |(resource, minutes, seats): (usize, Range<i64>, i64)| {
            let (start, end) = (minute(minutes.start), minute(minutes.end));
            json!({"resource": RESOURCES[resource], "start": start, "end": end, "seats": seats})
        };
        offers.into_iter().map(item).collect()
    }
}

struct Run {
    rig: Rig,
    model: Model,
    random: TestRunner,
    /// How often each kind of step had each outcome.
    seen: BTreeMap<(&'static str, bool), usize>,
}

impl Run {
    fn pick(&mut self, range: Range<i64>) -> i64 {
        range.new_tree(&mut self.random).unwrap().current()
    }

    fn any_booking(&mut self) -> Booking {
        let (start, length) = (
            self.pick(0..MINUTES),
            [1, 5, 15, 30, 60][self.pick(0..5) as usize],
        );
        let hours_left = self.pick(0..3);
        Booking {
            resource: self.pick(0..3) as usize,
            minutes: start..start + length,
            seats: self.pick(0..3).max(1),
            status: if hours_left > 0 {
                Status::Held
            } else {
                Status::Confirmed
            },
            hours_left,
        }
    }

    async fn check(&mut self, kind: &'static str, command: Command, verdict: Verdict) {
        let written = self.rig.write(command.clone()).await;
        *self.seen.entry((kind, verdict.is_ok())).or_default() += 1;
        let refusal = written.result.as_ref().err();
        let refusal = refusal.map(|it| (it.code, it.seats_available.map(i64::from)));
        assert_eq!(refusal, verdict.as_ref().err().copied(), "{command:?}");
        if let Ok(Some(booking)) = verdict {
            let reply = body(&written);
            let expected = json!([RESOURCES[booking.resource], booking.seats, booking.status]);
            assert_eq!(
                json!([reply["resource"], reply["seats"], reply["status"]]),
                expected
            );
            self.model.bookings.insert(id_of(&reply), booking);
        }
    }

    async fn book(&mut self, kind: &'static str, booking: Booking, choices: &[usize]) {
        let request = json!({
            "any_of": Vec::from_iter(choices.iter().map(|it| RESOURCES[*it])),
            "start": minute(booking.minutes.start),
            "end": minute(booking.minutes.end),
            "seats": booking.seats,
            "customer": "ann",
            "ttl_seconds": (booking.hours_left > 0).then_some(booking.hours_left * 3600),
        });
        let verdict = self.model.place(booking, choices, None);
        (self.check(kind, Command::create_reservation(parse(request)), verdict)).await;
    }

    async fn alter(&mut self) {
        let (new, count) = (self.any_booking(), self.model.bookings.len() as i64);
        let back = self.pick(0..count.min(12)) as usize;
        let (id, old) = self.model.bookings.iter().nth_back(back).unwrap();
        let (id, mut next) = (id.clone(), old.clone());
        let (status, here) = (next.status, [next.resource]);
        let is_live = matches!(status, Status::Held | Status::Confirmed);
        let (kind, command, is_allowed) = match self.pick(0..6) {
            _ if status == Status::Expired && self.pick(0..4) > 0 => {
                next.status = Status::Confirmed;
                let late = parse(json!({"if_available": true}));
                (
                    "confirm late",
                    Command::confirm_reservation_with(id.clone(), late),
                    true,
                )
            }
            0 => {
                next.status = Status::Confirmed;
                ("confirm", Command::confirm_reservation(id.clone()), is_live)
            }
            1 => {
                next.status = Status::Cancelled;
                (
                    "cancel",
                    Command::cancel_reservation(id.clone()),
                    status != Status::Expired,
                )
            }
            2 => {
                next.hours_left = 3;
                let longer = parse(json!({"ttl_seconds": 3 * 3600}));
                (
                    "extend",
                    Command::update_reservation(id.clone(), longer),
                    status == Status::Held,
                )
            }
            3 => {
                next.seats = self.pick(1..5);
                let seats = parse(json!({"seats": next.seats}));
                (
                    "seats",
                    Command::update_reservation(id.clone(), seats),
                    is_live,
                )
            }
            _ => {
                (next.resource, next.minutes) = (new.resource, new.minutes);
                let (start, end) = (minute(next.minutes.start), minute(next.minutes.end));
                let to = json!({"resource": RESOURCES[next.resource], "start": start, "end": end});
                (
                    "move",
                    Command::move_reservation(id.clone(), parse(to)),
                    is_live,
                )
            }
        };
        let choices = if kind == "move" {
            [next.resource]
        } else {
            here
        };
        let verdict = match kind {
            _ if !is_allowed => Err((Code::NotHeld, None)),
            "cancel" => Ok(Some(next)),
            _ => self.model.place(next, &choices, Some(&id)),
        };
        self.check(kind, command, verdict).await;
    }

    /// The last resource is never declared.
    async fn declare(&mut self) {
        let (resource, capacity, buffer) = (
            self.pick(0..2) as usize,
            self.pick(1..6),
            5 * self.pick(0..4),
        );
        let mut next = self.model.clone();
        next.resources[resource] = (capacity, buffer);
        let verdict = match next.free(resource, &(0..2 * MINUTES), None) {
            0.. => Ok(None),
            _ => Err((Code::InUse, None)),
        };
        if verdict.is_ok() {
            self.model = next;
        }
        (self.check(
            "declare",
            declare(RESOURCES[resource], capacity, buffer),
            verdict,
        ))
        .await;
    }

    fn pass_an_hour(&mut self) {
        self.rig.tap.pass_seconds(3600);
        for booking in self.model.bookings.values_mut() {
            booking.hours_left -= 1;
            if booking.status == Status::Held && booking.hours_left == 0 {
                booking.status = Status::Expired;
            }
        }
    }

    /// Compares every page of a random query, and then books something that it offers.
    async fn look(&mut self) {
        let (from, to, seats) = (
            self.pick(-10..60),
            self.pick(60..MINUTES + 60),
            self.pick(1..3),
        );
        let grid = (self.pick(0..2) == 0).then(|| (self.pick(1..40), self.pick(3..20)));
        let text = |number: i64| number.to_string();
        let mut query = json!({
            "from": minute(from), "to": minute(to), "seats": seats, "limit": text(self.pick(8..40)), "cursor": "",
            "duration_minutes": grid.map(|it| it.0), "step_minutes": grid.map(|it| it.1),
        });
        let (service, mut offered) = (self.rig.service(), Vec::new());
        while !query["cursor"].is_null() {
            let page = service
                .availability(&availability(&["c", "a", "b", "a"], query.clone()))
                .await
                .unwrap();
            query["cursor"] = json!(page.next);
            offered.extend(page.items);
        }
        assert_eq!(
            json!(offered),
            json!(self.model.offers(from..to, seats, grid)),
            "{query}"
        );
        if !offered.is_empty() {
            let offer = &offered[self.pick(0..offered.len() as i64) as usize];
            let [start, end] =
                [offer.start, offer.end].map(|it| (it.ms() - minute(0).ms()) / 60_000);
            let resource = RESOURCES
                .iter()
                .position(|it| *it == offer.resource.as_str())
                .unwrap();
            let booking = Booking {
                minutes: start..end,
                seats: offer.seats,
                status: Status::Held,
                hours_left: 1,
                resource,
            };
            self.book("take an offer", booking, &[resource]).await;
        }
    }
}

async fn bookings_and_availability_agree_with_a_count_of_each_minute(engine: Engine) {
    let first = Rig::new(engine, Strategy::Batched).await;
    let seeds = if std::env::var_os("FULL_CROWDS").is_some() {
        40
    } else {
        3
    };
    let mut seen = BTreeMap::new();
    for seed in 0..seeds {
        let seed = [engine as u8 * 80 + seed; 32];
        let mut run = Run {
            rig: first.neighbour(Strategy::Optimistic),
            model: Model {
                resources: [(1, 0); 3],
                bookings: BTreeMap::new(),
            },
            random: TestRunner::new_with_rng(
                Config::default(),
                TestRng::from_seed(RngAlgorithm::ChaCha, &seed),
            ),
            seen,
        };
        for _ in 0..70 {
            let booking = run.any_booking();
            let resource = booking.resource;
            match run.pick(0..20) {
                0..=2 => run.declare().await,
                3..=4 => run.pass_an_hour(),
                5..=7 => run.look().await,
                8..=14 if !run.model.bookings.is_empty() => run.alter().await,
                15..=16 => {
                    run.book("any of", booking, &[resource, (resource + 2) % 3])
                        .await
                }
                _ => run.book("book", booking, &[resource]).await,
            }
        }
        seen = run.seen;
    }
    assert!(!seen.contains_key(&("take an offer", false)));
    for kind in ["book", "any of", "move", "declare"] {
        assert!(
            [true, false]
                .iter()
                .all(|it| seen.contains_key(&(kind, *it))),
            "{seen:?}"
        );
    }
    assert!(seen.contains_key(&("confirm late", true)), "{seen:?}");
}
