use serde_json::json;

use super::tables::{HOLD_LINES, HOLDS, MOVEMENTS, STOCK};
use super::*;
use crate::sql::row;
use crate::value::Code::{InUse, InsufficientStock, NotFound, NotHeld, VersionMismatch};
use crate::workload::Stop;
use crate::workload::fixture::{Fixture, id, parse};

fn set(sku: &str, request: serde_json::Value) -> Command {
    Command::set_stock(id(sku), parse(request))
}

fn decrease(sku: &str, quantity: i64) -> Command {
    Command::decrease_stock(id(sku), parse(json!({"quantity": quantity})))
}

fn cart(lines: &[(&str, i64)]) -> serde_json::Value {
    let line = |(sku, units): &(&str, i64)| json!({"sku": sku, "quantity": units});
    json!({"lines": Vec::from_iter(lines.iter().map(line)), "ttl_seconds": 1})
}

fn hold(lines: &[(&str, i64)]) -> Command {
    Command::create_hold(parse(cart(lines)))
}

fn edit(hold: &Id, request: serde_json::Value) -> Command {
    Command::update_hold(hold.clone(), parse(request))
}

fn confirm(hold: &Id, if_available: bool) -> Command {
    Command::confirm_hold(hold.clone(), ConfirmHold { if_available })
}

/// Five each of `cup` and `tea`.
fn shop() -> Fixture {
    let mut shop = Fixture::new();
    for sku in ["cup", "tea"] {
        shop.ok(set(sku, json!({"quantity": 5})));
    }
    shop
}

/// Makes a hold, and has the look-up find it with `skus`.
fn held(shop: &mut Fixture, lines: &[(&str, i64)], skus: &[&str]) -> Id {
    let hold: Hold = parse(shop.ok(hold(lines)));
    let (id, skus) = (hold.id.clone(), skus.iter().map(|sku| id(sku)).collect());
    (shop.world.stock.found).insert(
        id.clone(),
        Found {
            reference: None,
            bytes: 0,
            is_held: true,
            skus,
        },
    );
    shop.world.stock.holds.insert(id.clone(), hold);
    id
}

#[test]
fn a_sale_takes_all_that_it_asks_for_or_nothing() {
    let mut shop = shop();
    assert_eq!(shop.ok(decrease("tea", 4))["available"], 1);
    assert_eq!(shop.guarded, ["stock:tea"]);
    assert_eq!(shop.refused(decrease("tea", 2)), InsufficientStock);
    assert_eq!(shop.changes.of(&MOVEMENTS).len(), 3);
}

#[test]
fn a_sku_that_does_not_exist_is_not_guarded() {
    let mut shop = shop();
    assert_eq!(shop.refused(hold(&[("cup", 1), ("pot", 1)])), NotFound);
    assert_eq!(shop.guarded, ["stock:cup"]);
}

#[test]
fn a_count_must_match_its_version_and_cover_what_is_held() {
    let mut shop = shop();
    shop.ok(hold(&[("tea", 2)]));
    let stale = set("tea", json!({"quantity": 9, "if_version": 1}));
    assert_eq!(shop.refused(stale), VersionMismatch);
    assert_eq!(
        shop.refused(set("tea", json!({"quantity": 1}))),
        InsufficientStock
    );
}

#[test]
fn lines_of_one_sku_add_up() {
    let cart = hold(&[("tea", 3), ("cup", 1), ("tea", 3)]);
    assert_eq!(shop().refused(cart), InsufficientStock);
}

#[test]
fn a_hold_that_is_made_and_confirmed_in_one_batch_leaves_no_line() {
    let mut shop = shop();
    let id = held(&mut shop, &[("tea", 2)], &["tea"]);
    assert_eq!(shop.ok(confirm(&id, false))["status"], "confirmed");
    assert_eq!(shop.changes.of(&HOLD_LINES), [None]);
    assert_eq!(shop.changes.of(&STOCK)[1], Some(row!["tea", 3, 0, 3, 0, 0]));
    assert_eq!(shop.changes.of(&HOLDS).len(), 1);
    assert_eq!(shop.refused(Command::cancel_hold(id)), NotHeld);
}

#[test]
fn a_confirm_that_finds_other_keys_than_were_loaded_goes_round_again() {
    let mut shop = shop();
    let id = held(&mut shop, &[("cup", 1), ("tea", 1)], &["cup"]);
    let before = shop.changes.bytes();
    assert_eq!(shop.decide(confirm(&id, false)), Err(Stop::Again));
    assert_eq!(shop.changes.bytes(), before);
}

#[test]
fn a_late_confirm_records_the_expiry_under_all_of_its_keys() {
    let mut shop = shop();
    let id = held(&mut shop, &[("cup", 1), ("tea", 1)], &["cup", "tea"]);
    shop.now = shop.now.plus_seconds(1);
    assert!(shop.decide(confirm(&id, false)).is_err());
    assert_eq!(shop.guarded, ["stock:cup", "stock:tea"]);
    assert_eq!(
        shop.changes.of(&HOLDS)[0].as_ref().unwrap()[1],
        "expired".into()
    );
}

#[test]
fn an_edit_has_its_own_units_and_a_refused_one_keeps_them() {
    let mut shop = shop();
    let id = held(&mut shop, &[("tea", 3)], &["tea"]);
    shop.ok(decrease("tea", 1));
    let Err(Stop::Error(refusal)) = shop.decide(edit(&id, cart(&[("tea", 5), ("cup", 1)]))) else {
        panic!("it took more than there is");
    };
    let shortage = json!([{"sku": "tea", "requested": 5, "available": 4}]);
    assert_eq!(json!(refusal.shortages), shortage);
    assert_eq!(shop.refused(decrease("tea", 2)), InsufficientStock);
    assert_eq!(shop.ok(edit(&id, cart(&[("tea", 4)])))["version"], 2);
    let stale = json!({"ttl_seconds": 9, "if_version": 1});
    assert_eq!(shop.refused(edit(&id, stale)), VersionMismatch);
}

#[test]
fn an_extension_guards_its_skus_and_changes_no_stock() {
    let mut shop = shop();
    let id = held(&mut shop, &[("tea", 3)], &["tea"]);
    shop.ok(edit(&id, json!({"ttl_seconds": 9})));
    assert_eq!(shop.guarded, ["stock:tea"]);
    assert_eq!(shop.events()[3..], ["hold.created", "hold.updated"]);
    assert_eq!(
        shop.changes.of(&HOLD_LINES),
        [None, Some(row!["tea", 9000, &id, 3])]
    );
}

#[test]
fn an_edit_and_a_confirm_in_one_batch_sell_the_new_cart_and_leave_no_line() {
    let mut shop = shop();
    let id = held(&mut shop, &[("tea", 2)], &["tea"]);
    shop.ok(edit(&id, cart(&[("cup", 1)])));
    assert_eq!(shop.decide(confirm(&id, false)), Err(Stop::Again));
    let both = [edit(&id, cart(&[("cup", 4)])), confirm(&id, false)];
    shop.ok(Command::transaction(both.into()));
    assert_eq!(shop.changes.of(&HOLD_LINES), [None, None]);
    let stocks = [row!["cup", 1, 0, 4, 0, 0], row!["tea", 5, 0, 3, 0, 0]];
    assert_eq!(shop.changes.of(&STOCK), stocks.map(Some));
}

#[test]
fn a_late_confirm_sells_once_and_only_what_is_free() {
    let (mut shop, tea) = (shop(), id("tea"));
    let id = held(&mut shop, &[("tea", 3)], &["tea"]);
    shop.now = shop.now.plus_seconds(1);
    // As the load would have counted it.
    let mut level = shop.world.stock.levels[&tea];
    (level.held, level.expired) = (0, 3);
    shop.world.stock.levels.insert(tea, level);
    shop.ok(Command::end_hold(id.clone(), Ending::Expire));
    let rival = held(&mut shop, &[("tea", 3)], &["tea"]);
    assert_eq!(shop.refused(confirm(&id, true)), InsufficientStock);
    shop.ok(Command::cancel_hold(rival.clone()));
    assert_eq!(shop.refused(confirm(&rival, true)), NotHeld);
    for _ in 0..3 {
        assert_eq!(shop.ok(confirm(&id, true))["status"], "confirmed");
    }
    assert_eq!(shop.ok(decrease("tea", 2))["on_hand"], 0);
}

#[test]
fn a_deleted_sku_is_gone_and_goes_on_from_its_version() {
    let mut shop = shop();
    shop.ok(hold(&[("cup", 1)]));
    assert_eq!(shop.refused(Command::delete_stock(id("cup"))), InUse);
    assert_eq!(shop.ok(Command::delete_stock(id("tea")))["on_hand"], 5);
    assert_eq!(shop.refused(decrease("tea", 1)), NotFound);
    let again = shop.ok(set("tea", json!({"quantity": 2, "if_version": 0})));
    assert_eq!(
        (&again["on_hand"], &again["version"]),
        (&json!(2), &json!(3))
    );
}

#[test]
fn a_refused_transaction_leaves_only_its_expiries() {
    let mut shop = shop();
    let id = held(&mut shop, &[("tea", 1)], &["tea"]);
    shop.now = shop.now.plus_seconds(1);
    let new = set("pot", json!({"quantity": 1}));
    let steps = vec![new, decrease("cup", 5), confirm(&id, false)];
    let Err(Stop::Error(refusal)) = shop.decide(Command::transaction(steps)) else {
        panic!("it confirmed an expired hold");
    };
    assert_eq!((refusal.code, refusal.step), (NotHeld, Some(2)));
    assert_eq!(shop.guarded, ["stock:tea"]);
    assert_eq!(shop.events()[4..], ["hold.expired"]);
    assert_eq!(shop.refused(decrease("pot", 1)), NotFound);
    shop.ok(decrease("cup", 5));
}

#[test]
fn each_step_sees_those_before_it_and_has_an_id_of_its_own() {
    let mut shop = shop();
    let twice = |units| Command::transaction(vec![hold(&[("tea", units)]); 2]);
    assert_eq!(shop.refused(twice(3)), InsufficientStock);
    let results = &shop.ok(twice(2))["results"];
    assert_ne!(results[0]["id"], results[1]["id"]);
    assert_eq!(shop.changes.of(&HOLDS).len(), 2);
}
