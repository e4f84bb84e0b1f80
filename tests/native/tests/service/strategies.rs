//! Every strategy, with each writer on a connection of its own.

use std::iter::repeat_n;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use fencepost_service::{Code, Step, Strategy, Traced};
use fencepost_tests::until;
use futures_util::future::join_all;
use serde_json::json;

use crate::commands::*;
use crate::engines::{Engine, Site};
use crate::rig::{Rig, count};

crate::on_every_database!(
    every_safe_strategy_keeps_stock_seats_and_money_right,
    the_teaching_strategies_fail,
    a_trace_tells_what_was_read_and_written,
);

pub fn runs_on(strategy: Strategy, site: &Site) -> bool {
    let lacks_named_locks = strategy == Strategy::NamedLock && site.is_pooled();
    (site.engine != Engine::D1 || !strategy.needs().server) && !lacks_named_locks
}

async fn every_safe_strategy_keeps_stock_seats_and_money_right(engine: Engine) {
    let first = Rig::new(engine, Strategy::Optimistic).await;
    for strategy in Strategy::ALL {
        if !strategy.is_safe() || !runs_on(strategy, &first.site) {
            continue;
        }
        let rig = first.neighbour(strategy);
        let setup = [set("tea", 4), open("ann", "300"), quote("gold", "100")];
        assert_eq!(count(&rig.crowd(setup).await, None), 3, "{strategy:?}");
        let check = |written: Vec<Traced>, won, refusal| {
            let outcomes = (count(&written, None), count(&written, Some(refusal)));
            assert_eq!(outcomes, (won, written.len() - won), "{strategy:?}");
            // The guard would hide a broken lock, so it must have had nothing to do.
            let is_ordered = written.iter().all(|one| one.trace.attempts == 1);
            assert!(
                is_ordered || strategy == Strategy::Optimistic,
                "{strategy:?}"
            );
        };
        let buyers = repeat_n(decrease("tea", 1), 6);
        check(rig.crowd(buyers).await, 4, Code::InsufficientStock);
        let bookers = (0..4).map(|start| book("chair", start, start + 4));
        check(rig.crowd(bookers).await, 1, Code::SlotTaken);
        let traders = repeat_n(order("ann", "buy", "1", "gold"), 4);
        check(rig.crowd(traders).await, 3, Code::InsufficientFunds);

        assert_eq!(rig.level("tea").await, (0, 0), "{strategy:?}");
        let account = json!(rig.service().account(&id("ann")).await.unwrap());
        assert_eq!(account["balance"], "0", "{strategy:?}");
        assert_eq!(account["holdings"][0]["quantity"], "3", "{strategy:?}");
    }
}

async fn the_teaching_strategies_fail(engine: Engine) {
    use Strategy::{EarlyUnlock, ExpiredLease, Mutex, ShareLock};
    let first = Rig::new(engine, Strategy::Optimistic).await;
    for strategy in [Strategy::None, Mutex, EarlyUnlock, ExpiredLease, ShareLock] {
        if !runs_on(strategy, &first.site) {
            continue;
        }
        let mut rig = first.neighbour(strategy);
        rig.settings.work_ms = 60;
        // A second instance has a memory of its own.
        let other = Rig {
            shared: Rig::new(engine, strategy).await.shared,
            ..rig.clone()
        };
        let rival = if strategy == Mutex { &other } else { &rig };
        // The race is real, so on a busy machine it can take a second go.
        until(strategy.name(), async || {
            assert_eq!(count(&rig.crowd([set("tea", 10)]).await, None), 1);
            let buy = || [decrease("tea", 1)];
            let (one, two) = tokio::join!(rig.crowd(buy()), rival.crowd(buy()));
            let written = [one, two].concat();
            let on_hand = rig.service().stock(&id("tea")).await.unwrap().on_hand;
            let sold = count(&written, None) as i64;
            if strategy != ShareLock {
                return on_hand + sold > 10;
            }
            assert_eq!(on_hand + sold, 10);
            let mut refusals = written.into_iter().filter_map(|one| one.result.err());
            refusals.any(|error| ["1213", "40P01"].contains(&&*error.database_error.unwrap().code))
        })
        .await;
    }
}

async fn a_trace_tells_what_was_read_and_written(engine: Engine) {
    use Step::*;
    let mut rig = Rig::new(engine, Strategy::RedisFair).await;
    rig.settings.work_ms = 1;
    rig.ok(set("tea", 1)).await;
    for (steps, read, written) in [
        (&[Wait, Load, Work, Commit, Release][..], "1", Some("0")),
        (&[Wait, Load, Work, Release], "0", None),
    ] {
        let trace = rig.write(decrease("tea", 1)).await.trace;
        assert_eq!(
            Vec::from_iter(trace.spans.iter().map(|span| span.name)),
            steps
        );
        assert!(trace.spans.is_sorted_by(|a, b| a.end_ms <= b.start_ms));
        assert!(trace.store_calls >= 2);
        assert_eq!(
            json!(trace.values),
            json!([{"key": "tea", "name": "available", "read": read, "written": written}])
        );
    }
}

#[tokio::test]
async fn a_cart_with_too_many_keys_to_lock_gets_its_turn_on_the_hot_one() {
    let mut rig = Rig::new(Engine::Postgres, Strategy::DurableObject).await;
    let skus = Vec::from_iter((10..40).map(|number| format!("cup {number}")));
    rig.ok(import(
        skus.iter()
            .map(|sku| json!({"sku": sku, "quantity": 1_000_000})),
    ))
    .await;
    let (buyer, is_over) = (rig.clone(), AtomicBool::new(false));
    rig.settings.work_ms = 200;
    let buy = async |_| {
        while !is_over.load(Relaxed) {
            buyer.crowd([decrease("cup 39", 1)]).await;
        }
    };
    let cart = async {
        until("the sale", async || {
            rig.service().stock(&id("cup 39")).await.unwrap().version > 5
        })
        .await;
        let lines = Vec::from_iter(skus.iter().map(|sku| (sku.as_str(), 1)));
        let held = rig.write(hold(&lines)).await;
        is_over.store(true, Relaxed);
        held
    };
    let (_, held) = tokio::join!(join_all((0..2).map(buy)), cart);
    assert!(held.result.is_ok() && held.trace.attempts <= 3, "{held:?}");
}
