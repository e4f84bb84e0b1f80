//! Capacity, buffers and `any_of`, in races and at their limits.

use fencepost::sql::Statement;
use fencepost_service::limits::OVERLAPPED_SLOTS;
use fencepost_service::{AvailabilityQuery, Code, Command, Strategy, Traced};
use futures_util::future::join_all;
use serde_json::{Value as Json, json};

use crate::commands::*;
use crate::engines::{Engine, Site};
use crate::rig::{Rig, body, code, count};
use crate::strategies::runs_on;

crate::on_every_database!(
    a_class_is_filled_and_never_overfilled,
    thirty_who_take_any_of_ten_chairs_get_ten,
    a_commit_is_guarded_by_the_resource_that_it_chose,
    only_bookings_that_have_not_ended_keep_a_capacity_up,
    a_list_has_any_status,
    only_a_name_that_can_be_booked_is_offered,
    past_the_limit_on_overlaps_only_what_is_certain_is_answered,
);

/// Few enough for any server's limit on connections.
const CONNECTIONS: usize = 20;

pub fn availability(resources: &[&str], query: Json) -> AvailabilityQuery {
    let resource = resources.iter().map(|it| id(it)).collect();
    AvailabilityQuery {
        resource,
        ..parse(query)
    }
}

fn any_of(resources: &[impl AsRef<str>], start: i64, end: i64) -> Command {
    let any_of = Vec::from_iter(resources.iter().map(AsRef::as_ref));
    let request =
        json!({"any_of": any_of, "start": hour(start), "end": hour(end), "customer": "ann"});
    Command::create_reservation(parse(request))
}

fn safe_strategies(site: &Site) -> impl Iterator<Item = Strategy> {
    let all = Strategy::ALL.into_iter();
    all.filter(|it| it.is_safe() && runs_on(*it, site))
}

/// All at once through a lane, and otherwise as many at a time as there are connections.
async fn race(rig: &Rig, commands: Vec<Command>) -> Vec<Traced> {
    if rig.settings.strategy.has_lanes() {
        return join_all(commands.into_iter().map(|it| rig.write(it))).await;
    }
    let mut written = Vec::new();
    for some in commands.chunks(CONNECTIONS) {
        written.extend(rig.crowd(some.to_vec()).await);
    }
    written
}

/// `scripts/prove bookings` has every strategy on every database meet the whole crowd.
fn is_in_full(rig: &Rig) -> bool {
    rig.settings.strategy == Strategy::Batched || std::env::var_os("FULL_CROWDS").is_some()
}

async fn a_class_is_filled_and_never_overfilled(engine: Engine) {
    let first = Rig::new(engine, Strategy::Optimistic).await;
    for strategy in safe_strategies(&first.site) {
        let rig = first.neighbour(strategy);
        body(&rig.crowd([declare("yoga", 12, 0)]).await[0]);
        // The first half, the second half or both, for 1 to 3.
        let wish = |client: i64| {
            (
                [(9, 10), (10, 11), (9, 11)][(client / 3 % 3) as usize],
                3 - client % 3,
            )
        };
        let wishes = Vec::from_iter((0..if is_in_full(&rig) { 200 } else { 12 }).map(wish));
        let book =
            |&((start, end), seats): &_| book_with("yoga", start, end, json!({"seats": seats}));
        let written = race(&rig, wishes.iter().map(book).collect()).await;

        let taken_at = |at: i64| -> i64 {
            let won = wishes
                .iter()
                .zip(&written)
                .filter(|(_, it)| code(it).is_none());
            let then = won.filter(|(((start, end), _), _)| (*start..*end).contains(&at));
            then.map(|((_, seats), _)| seats).sum()
        };
        assert!(taken_at(9) <= 12 && taken_at(10) <= 12, "{strategy:?}");
        assert!(count(&written, Some(Code::SlotTaken)) > 0, "{strategy:?}");
        for (&((start, end), seats), written) in wishes.iter().zip(&written) {
            // Nothing is given back, so what is free at the end was free all along.
            let free = 12 - (start..end).map(taken_at).max().unwrap();
            if let Err(refusal) = &written.result {
                assert_eq!(refusal.code, Code::SlotTaken, "{strategy:?}");
                let said = i64::from(refusal.seats_available.unwrap());
                assert!(free <= said && said < seats, "{strategy:?}: {refusal}");
            }
        }
        let stored = rig.service().reservations(&Default::default()).await;
        assert_eq!(stored.unwrap().items.len(), count(&written, None));
    }
}

async fn thirty_who_take_any_of_ten_chairs_get_ten(engine: Engine) {
    let first = Rig::new(engine, Strategy::Optimistic).await;
    for strategy in safe_strategies(&first.site) {
        let rig = first.neighbour(strategy);
        let (clients, chairs) = if is_in_full(&rig) { (30, 10) } else { (4, 2) };
        let chairs = Vec::from_iter((0..chairs).map(|it| format!("chair {it}")));
        let written = race(&rig, vec![any_of(&chairs, 9, 10); clients]).await;
        let won = written.iter().filter(|it| code(it).is_none());
        let mut won =
            Vec::from_iter(won.map(|it| body(it)["resource"].as_str().unwrap().to_owned()));
        won.sort();
        assert_eq!(won, chairs, "{strategy:?}");
        assert_eq!(
            count(&written, Some(Code::SlotTaken)),
            clients - chairs.len()
        );
    }
}

async fn a_commit_is_guarded_by_the_resource_that_it_chose(engine: Engine) {
    let rig = Rig::new(engine, Strategy::Optimistic).await;
    let either = |start| rig.write(any_of(&["b", "a"], start, start + 1));
    let (first, _) = rig.interleave(either(1), rig.ok(book("a", 1, 2))).await;
    assert_eq!(
        (&body(&first)["resource"], first.trace.attempts),
        (&json!("b"), 1)
    );
    let (second, _) = rig.interleave(either(2), rig.ok(book("b", 2, 3))).await;
    assert_eq!(body(&second)["resource"], "a");

    rig.ok(declare("a", 2, 0)).await;
    let (late, _) = (rig.interleave(rig.write(book("a", 1, 2)), rig.ok(declare("a", 1, 0)))).await;
    assert_eq!(code(&late), Some(Code::SlotTaken));
    rig.ok(declare("a", 2, 0)).await;
    let (late, _) = (rig.interleave(rig.write(declare("a", 1, 0)), rig.ok(book("a", 1, 2)))).await;
    assert_eq!(code(&late), Some(Code::InUse));
}

async fn only_bookings_that_have_not_ended_keep_a_capacity_up(engine: Engine) {
    let rig = Rig::new(engine, Strategy::Batched).await;
    let pair = book_with("boat", 0, 1, json!({"seats": 2}));
    let steps = [declare("boat", 2, 30), pair, book("boat", 2, 3)];
    rig.ok(transaction(steps)).await;
    for tighter in [declare("boat", 1, 0), declare("boat", 2, 61)] {
        assert_eq!(rig.refused(tighter).await.code, Code::InUse);
    }
    rig.tap
        .pass_seconds((hour(1).ms() - rig.runtime.now_ms() as i64) / 1000 + 60);
    let boat = rig.ok(declare("boat", 1, 0)).await;
    assert_eq!(
        boat,
        json!({"id": "boat", "capacity": 1, "buffer_minutes": 0})
    );
    let listed = rig.service().resources(&Default::default()).await;
    assert_eq!(json!(listed.unwrap().items), json!([boat]));
    let overfull = rig.refused(book("boat", 0, 1)).await;
    assert_eq!(overfull.seats_available, Some(0));
}

async fn only_a_name_that_can_be_booked_is_offered(engine: Engine) {
    let rig = Rig::new(engine, Strategy::Optimistic).await;
    let (service, pasted) = (rig.service(), "chair\u{200b}");
    let query = availability(&[pasted], json!({"from": hour(0), "to": hour(1)}));
    let refusal = service.availability(&query).await.unwrap_err();
    assert_eq!(refusal, rig.refused(book(pasted, 0, 1)).await);

    // The release stored such names.
    rig.ok(book("chair", 5, 6)).await;
    let rename = Statement::write("UPDATE reservations SET resource = ? WHERE tenant = ?");
    let rename = rename.bind(pasted).bind(rig.tenant.as_str());
    service.database.sql.query(rename).await.unwrap();
    assert_eq!(service.availability(&query).await.unwrap().items.len(), 1);
    rig.ok(book(pasted, 0, 1)).await;
}

async fn a_list_has_any_status(engine: Engine) {
    let rig = Rig::new(engine, Strategy::Batched).await;
    rig.ok(declare("hall", 9, 0)).await;
    let mut ids = Vec::new();
    for (start, ttl) in [(0, None), (1, None), (2, Some(60)), (3, Some(3600))] {
        let booking = book_with("hall", start, 9 - start, json!({"ttl_seconds": ttl}));
        ids.push(id_of(&rig.ok(booking).await));
    }
    rig.ok(Command::cancel_reservation(ids[1].clone())).await;
    rig.tap.pass_seconds(60);
    let statuses = [
        ("expired", &[2][..]),
        ("cancelled", &[1]),
        ("held", &[3]),
        ("confirmed", &[0]),
    ];
    for (status, expected) in statuses
        .map(|(it, ids)| (Some(it), ids))
        .into_iter()
        .chain([(None, &[0, 3][..])])
    {
        for mut query in [
            json!({}),
            json!({"resource": "hall"}),
            json!({"customer": "ann", "order": "id"}),
        ] {
            (query["status"], query["from"]) = (json!(status), json!(hour(5)));
            let page = rig.service().reservations(&parse(query.clone())).await;
            let listed = Vec::from_iter(page.unwrap().items.into_iter().map(|it| it.id));
            assert_eq!(
                listed,
                Vec::from_iter(expected.iter().map(|at| ids[*at].clone())),
                "{query}"
            );
        }
    }
}

async fn past_the_limit_on_overlaps_only_what_is_certain_is_answered(engine: Engine) {
    let rig = Rig::at(Site::new(engine).await, Strategy::Batched);
    let sql = rig.site.connect().sql;
    let (numbers, tenant) = (crate::cost::numbers(&*sql).await, &rig.tenant);
    for (part, last) in [10_000, 10_000, OVERLAPPED_SLOTS - 19_999]
        .into_iter()
        .enumerate()
    {
        let end = format!("{} + 3 * n + {part}", hour(1).ms());
        let id = sql.dialect().concat(&[&format!("'{part} '"), "n"]);
        let insert = format!(
            "INSERT INTO reservations (tenant, id, resource, starts_at, ends_at, taken_until, status, customer) \
             SELECT '{tenant}', {id}, 'busy', {end} - 1, {end}, {end}, 'confirmed', 'ann' FROM {numbers} WHERE n <= {last}"
        );
        sql.query(Statement::write(insert)).await.unwrap();
    }
    let commands = vec![(None, book("busy", 0, 2)), (None, book("quiet", 0, 2))];
    let written = rig.batch(set("tea", 1), commands).await;
    assert_eq!(
        Vec::from_iter(written.iter().map(code)),
        [Some(Code::SlotTaken), None]
    );

    rig.ok(declare("busy", 2, 0)).await;
    let refusal = rig.refused(book("busy", 0, 2)).await;
    assert!(refusal.detail.contains("more than 20000"), "{refusal}");
    let mut query = availability(&["a", "busy"], json!({"from": hour(0), "to": hour(2)}));
    let page = rig.service().availability(&query).await.unwrap();
    assert_eq!(page.items.len(), 1);
    query.cursor = parse(json!(page.next.unwrap()));
    let refusal = rig.service().availability(&query).await.unwrap_err();
    assert!(refusal.detail.contains("more than 20000"), "{refusal}");
}
