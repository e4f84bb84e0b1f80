use serde_json::json;

use super::tables::{HOLD_LINES, HOLDS, MOVEMENTS, STOCK};
use super::*;
use crate::sql::row;
use crate::value::Code::{InsufficientStock, NotFound, NotHeld, VersionMismatch};
use crate::workload::Stop;
use crate::workload::fixture::{Fixture, id, parse};

fn set(sku: &str, request: serde_json::Value) -> Command {
    Command::set_stock(id(sku), parse(request))
}

fn decrease(sku: &str, quantity: i64) -> Command {
    Command::decrease_stock(id(sku), parse(json!({"quantity": quantity})))
}

fn hold(lines: &[(&str, i64)]) -> Command {
    let lines = lines
        .iter()
        .map(|(sku, units)| json!({"sku": sku, "quantity": units}));
    Command::create_hold(parse(
        json!({"lines": Vec::from_iter(lines), "ttl_seconds": 1}),
    ))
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
    (shop.world.stock.found).insert(id.clone(), Found { bytes: 0, skus });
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
    assert_eq!(
        shop.ok(Command::confirm_hold(id.clone()))["status"],
        "confirmed"
    );
    assert_eq!(shop.changes.of(&HOLD_LINES), [None]);
    assert_eq!(shop.changes.of(&STOCK)[1], Some(row!["tea", 3, 0, 3]));
    assert_eq!(shop.changes.of(&HOLDS).len(), 1);
    assert_eq!(shop.refused(Command::cancel_hold(id)), NotHeld);
}

#[test]
fn a_confirm_that_finds_other_keys_than_were_loaded_goes_round_again() {
    let mut shop = shop();
    let id = held(&mut shop, &[("cup", 1), ("tea", 1)], &["cup"]);
    let before = shop.changes.count();
    assert_eq!(shop.decide(Command::confirm_hold(id)), Err(Stop::Again));
    assert_eq!(shop.changes.count(), before);
}

#[test]
fn a_late_confirm_records_the_expiry_under_all_of_its_keys() {
    let mut shop = shop();
    let id = held(&mut shop, &[("cup", 1), ("tea", 1)], &["cup", "tea"]);
    shop.now = shop.now.plus_seconds(1);
    assert!(shop.decide(Command::confirm_hold(id)).is_err());
    assert_eq!(shop.guarded, ["stock:cup", "stock:tea"]);
    assert_eq!(
        shop.changes.of(&HOLDS)[0].as_ref().unwrap()[1],
        "expired".into()
    );
}
