//! What the migrations work out from the rows of 0.1.0.

use fencepost::sql::Statement;
use fencepost_service::Strategy;
use serde_json::json;

use crate::commands::*;
use crate::engines::{Engine, Site};
use crate::events::{follow, types};
use crate::rig::Rig;

crate::on_every_database!(old_rows_get_their_entries_and_lists_and_no_events);

const MOST: &str = "999999999999999999999999.99999999";

/// An account's balance, the costs of its buys and of its sales, and what it must have opened with.
const ACCOUNTS: [(&str, &[&str], &[&str], &str); 7] = [
    ("0", &[], &[], "0"),
    ("10.5", &["0.25", "100"], &["3.00000001"], "107.74999999"),
    (MOST, &[MOST, MOST], &[MOST, MOST], MOST),
    (
        "100000000000000",
        &[],
        &["0.00000001"],
        "99999999999999.99999999",
    ),
    (
        "99999999999999.99999999",
        &["0.00000001"],
        &[],
        "100000000000000",
    ),
    ("1000", &[], &["999.5", "0.5"], "0"),
    // Someone lowered its balance by SQL.
    ("0.5", &[], &["1000.25"], "-999.75"),
];

async fn old_rows_get_their_entries_and_lists_and_no_events(engine: Engine) {
    let site = Site::empty(engine);
    site.migrate("0001").await;
    let rig = Rig::at(site.clone(), Strategy::Optimistic);
    let sql = site.connect().sql;
    let clock = Statement::read(format!("SELECT {} AS clock", sql.dialect().now_ms()));
    let soon = sql.query(clock).await.unwrap()[0].int(0).unwrap() + 3_600_000;
    let cart = lines(&[("tea", 1), ("Tea", 1), ("tea", 1)]);
    let mut rows = vec![
        ("stock", "'tea', 9, 4, 3".to_owned()),
        ("stock", "'Tea', 9, 2, 3".to_owned()),
        ("movements", "'tea', 1, 'a', 9, 'set', NULL, NULL, 5".into()),
        ("movements", "'Tea', 1, 'b', 9, 'set', NULL, NULL, 5".into()),
    ];
    for (name, until) in [("lapsed", 1), ("live", soon)] {
        rows.extend([
            (
                "holds",
                format!("'{name}', 'held', '{cart}', {until}, NULL"),
            ),
            ("hold_lines", format!("'tea', {until}, '{name}', 2")),
            ("hold_lines", format!("'Tea', {until}, '{name}', 1")),
            (
                "reservations",
                format!("'{name}', '{name}', 1, 2, 'held', 'ann', NULL, {until}, 2, {until}"),
            ),
        ]);
    }
    for (account, (balance, buys, sales, _)) in ACCOUNTS.iter().enumerate() {
        let orders = buys
            .iter()
            .map(|it| ("buy", it))
            .chain(sales.iter().map(|it| ("sell", it)));
        let count = orders.clone().count();
        rows.push(("accounts", format!("'{account}', '{balance}', {count}")));
        for ((side, cost), ordinal) in orders.zip(1..) {
            let order = format!(
                "'{account}', {ordinal}, 'o{ordinal}', 'gold', '{side}', '1', '1', '{cost}', 5"
            );
            rows.push(("orders", order));
        }
    }
    let insert = |(table, row)| {
        Statement::write(format!(
            "INSERT INTO {table} VALUES ('{}', {row})",
            rig.tenant
        ))
    };
    sql.batch(&Vec::from_iter(rows.into_iter().map(insert)))
        .await
        .unwrap();
    for later in ["0002", "0003", "0004"] {
        site.migrate(later).await;
    }

    let service = rig.service();
    assert_eq!(crate::audit::audit(&service, 1).await, json!([]));
    for (account, (.., opening)) in ACCOUNTS.iter().enumerate() {
        let entries = service
            .entries(&id(&account.to_string()), &Default::default())
            .await;
        let first = json!(entries.unwrap().items[0]);
        assert_eq!(
            (&first["delta"], &first["at"]),
            (&json!(opening), &json!(null))
        );
    }
    for sku in ["tea", "Tea"] {
        let holds = service
            .holds(&parse(json!({"sku": sku})))
            .await
            .unwrap()
            .items;
        let holds = Vec::from_iter(holds.iter().map(|it| json!([it.status, it.created_at])));
        assert_eq!(holds, [json!(["expired", null]), json!(["held", null])]);
    }
    assert_eq!(service.stock(&id("tea")).await.unwrap().held, 2);
    let mut after = String::new();
    assert!(follow(&rig, &mut after, 10).await.is_empty());

    rig.ok(deposit("1", "0.5")).await;
    let entries = service
        .entries(&id("1"), &Default::default())
        .await
        .unwrap()
        .items;
    let entries = Vec::from_iter(entries[1..].iter().map(|it| json!([it.delta, it.order])));
    let expected = json!([
        ["-0.25", "o1"],
        ["-100", "o2"],
        ["3.00000001", "o3"],
        ["0.5", null]
    ]);
    assert_eq!(json!(entries), expected);
    rig.tap.pass_seconds(3600);
    let changed = "stock.changed";
    assert_eq!(
        types(&follow(&rig, &mut after, 10).await),
        [
            "account.changed",
            changed,
            changed,
            "hold.expired",
            "reservation.expired"
        ]
    );
}
