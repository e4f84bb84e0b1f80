//! A booking and a week's availability cost the same however many reservations are past or far ahead.

use std::time::Instant;

use fencepost::sql::Statement;
use fencepost_service::{Command, Service, Strategy};
use serde_json::json;

use crate::bookings::availability;
use crate::commands::*;
use crate::cost::{metered, numbers};
use crate::engines::{Engine, Site};
use crate::rig::{Rig, body};

crate::on_every_database!(
    ten_times_the_reservations_add_no_row_to_a_request,
    a_list_of_the_cancelled_or_the_expired_skips_their_past,
);

const RESOURCES: i64 = 50;
const HOUR_MS: i64 = 3_600_000;

struct Studio {
    rig: Rig,
    rooms: Vec<String>,
    numbers: &'static str,
    added: i64,
}

impl Studio {
    /// Each room has a booking a day in the week, and one that lasts a century.
    async fn open(engine: Engine) -> Self {
        let rig = Rig::at(Site::new(engine).await, Strategy::Optimistic);
        let rooms = Vec::from_iter((0..RESOURCES).map(|room| format!("room {room}")));
        for some in rooms.chunks(10) {
            let steps = some.iter().flat_map(|room| {
                let daily = (0..7).map(|day| book(room, 24 * day + 9, 24 * day + 10));
                daily.chain([declare(room, 3, 10), book(room, -438_000, 438_000)])
            });
            rig.ok(transaction(steps)).await;
        }
        let sql = rig.site.connect().sql;
        let (numbers, id) = (
            numbers(&*sql).await,
            sql.dialect().concat(&["'other '", "n"]),
        );
        // A planner would scan these tables if they were small.
        for table in ["resources", "key_versions"] {
            let fill = format!(
                "INSERT INTO {table} SELECT '{}', {id}, 1, 0 FROM {numbers}",
                rig.tenant
            );
            sql.query(Statement::write(fill)).await.unwrap();
        }
        Self {
            rig,
            rooms,
            numbers,
            added: 0,
        }
    }

    /// Adds hour-long ones until there are `total`, in turn from a month before and a month after.
    async fn fill(&mut self, total: i64) {
        let sql = self.rig.site.connect().sql;
        let hour_ms = match self.rig.site.engine {
            Engine::Postgres => format!("CAST({HOUR_MS} AS BIGINT)"),
            _ => HOUR_MS.to_string(),
        };
        while self.added < total {
            let (serial, count) = (
                format!("(n + {})", self.added),
                (total - self.added).min(10_000),
            );
            let away = format!("({serial} - {serial} % {RESOURCES}) / {RESOURCES}");
            let side = format!("(1 - 2 * ({away} % 2))");
            let start = format!("({} + {side} * (720 + {away}) * {hour_ms})", hour(0).ms());
            let id = sql.dialect().concat(&["'old '", &serial]);
            let room = sql
                .dialect()
                .concat(&["'room '", &format!("({serial} % {RESOURCES})")]);
            let insert = format!(
                "INSERT INTO reservations (tenant, id, resource, starts_at, ends_at, taken_until, status, customer) \
                 SELECT '{}', {id}, {room}, {start}, {start} + {HOUR_MS}, {start} + {HOUR_MS}, 'confirmed', 'bo' \
                 FROM {} WHERE n <= {count}",
                self.rig.tenant, self.numbers
            );
            sql.query(Statement::write(insert)).await.unwrap();
            self.added += count;
        }
    }

    /// Calls `measure` after a booking, an `any_of` of every room, and a week of every room.
    async fn visit(&self, service: &Service, mut measure: impl FnMut() -> i64) -> [i64; 3] {
        let any =
            json!({"any_of": self.rooms, "start": hour(33), "end": hour(34), "customer": "ann"});
        let mut costs = [0; 3];
        for (at, booking) in [
            book("room 7", 9, 10),
            Command::create_reservation(parse(any)),
        ]
        .into_iter()
        .enumerate()
        {
            measure();
            let booked = body(&service.write(booking, None).await);
            costs[at] = measure();
            body(
                &service
                    .write(Command::cancel_reservation(id_of(&booked)), None)
                    .await,
            );
        }
        let rooms = Vec::from_iter(self.rooms.iter().map(String::as_str));
        let week = availability(
            &rooms,
            json!({"from": hour(0), "to": hour(168), "limit": "1000"}),
        );
        measure();
        let free = service.availability(&week).await.unwrap();
        costs[2] = measure();
        assert_eq!(free.items.len(), 50 * 15);
        costs
    }
}

/// Each visit leaves two cancelled reservations, which may stay in an index for a while.
fn is_same(few: i64, many: i64) -> bool {
    many < few + 50
}

async fn ten_times_the_reservations_add_no_row_to_a_request(engine: Engine) {
    let mut studio = Studio::open(engine).await;
    let (service, count) = metered(&studio.rig);
    studio.fill(1000).await;
    let few = studio.visit(&service, &count).await;
    studio.fill(10_000).await;
    let mut many = Vec::from(studio.visit(&service, &count).await);
    // Statistics change the plans. MySQL gathers its own.
    if engine != Engine::Mysql {
        let sql = studio.rig.site.connect().sql;
        sql.query(Statement::write("ANALYZE")).await.unwrap();
        many.extend(studio.visit(&service, &count).await);
    }
    println!("{engine:?}: {few:?} rows with 1,000, {many:?} with 10,000");
    assert!(few.iter().all(|rows| *rows > 0));
    let mut pairs = many.iter().zip(few.iter().cycle());
    assert!(pairs.all(|(many, few)| is_same(*few, *many)));
}

async fn a_list_of_the_cancelled_or_the_expired_skips_their_past(engine: Engine) {
    let rig = Rig::at(Site::new(engine).await, Strategy::Optimistic);
    for (start, end) in [(-9, -5), (-5, 1), (3, 4)] {
        let booked = id_of(&rig.ok(book("chair", start, end)).await);
        rig.ok(Command::cancel_reservation(booked)).await;
        (rig.ok(book_with("chair", start, end, json!({"ttl_seconds": 60})))).await;
    }
    rig.tap.pass_seconds(60);
    rig.service().record_expiries().await.unwrap();

    let (sql, statuses) = (rig.site.connect().sql, ["cancelled", "expired"]);
    let (numbers, past) = (numbers(&*sql).await, hour(-100).ms());
    for status in statuses {
        let id = sql.dialect().concat(&[&format!("'{status}'"), "n"]);
        let insert = format!(
            "INSERT INTO reservations (tenant, id, resource, starts_at, ends_at, status, customer) \
             SELECT '{}', {id}, 'chair', {past} - n, {past}, '{status}', 'bo' FROM {numbers} \
             WHERE n <= 2000",
            rig.tenant
        );
        sql.query(Statement::write(insert)).await.unwrap();
    }
    // MySQL gathers its own statistics.
    if engine != Engine::Mysql {
        sql.query(Statement::write("ANALYZE")).await.unwrap();
    }
    let (service, count) = metered(&rig);
    for status in statuses {
        for resource in [json!("chair"), json!(null)] {
            let query = json!({"status": status, "resource": resource, "from": hour(0)});
            let page = service.reservations(&parse(query.clone())).await.unwrap();
            let starts = Vec::from_iter(page.items.iter().map(|it| it.start));
            assert_eq!(starts, [hour(-5), hour(3)], "{query}");
            let rows = count();
            println!("{engine:?}, {query}: {rows} rows");
            // MySQL counts its meter's own rows too.
            assert!(rows < 1500);
        }
    }
}

#[tokio::test]
#[ignore = "a measurement, for scripts/prove bookings"]
async fn the_times_with_50_000_and_500_000_reservations() {
    for engine in [Engine::D1, Engine::Postgres, Engine::Mysql] {
        let mut studio = Studio::open(engine).await;
        let (service, (metered, count)) = (studio.rig.service(), metered(&studio.rig));
        let mut rows = Vec::new();
        for total in [50_000, 500_000] {
            studio.fill(total).await;
            let (mut last, mut times) = (Instant::now(), Vec::new());
            let mut lap = || {
                std::mem::replace(&mut last, Instant::now())
                    .elapsed()
                    .as_micros() as i64
            };
            for _ in 0..21 {
                times.push(studio.visit(&service, &mut lap).await);
            }
            let medians = [0, 1, 2].map(|at| {
                times.sort_by_key(|it| it[at]);
                times[10][at] as f64 / 1000.0
            });
            let read = studio.visit(&metered, &count).await;
            println!(
                "{engine:?}, {total}: booking, any_of and week take {medians:.1?} ms, and read {read:?} rows"
            );
            rows.push(read);
        }
        assert!((0..3).all(|at| is_same(rows[0][at], rows[1][at])));
    }
}
