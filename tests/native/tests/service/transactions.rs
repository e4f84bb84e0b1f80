//! Transactions, and the money that they move.

use fencepost::sql::Statement;
use fencepost_service::{Code, Command, Strategy};
use serde_json::json;

use crate::commands::*;
use crate::engines::Engine;
use crate::rig::{Rig, body, count};
use crate::strategies::runs_on;

crate::on_every_database!(
    transfers_in_opposite_orders_all_finish_and_conserve_money,
    a_seat_a_ticket_and_the_payment_or_nothing,
    a_transaction_past_a_limit_is_refused_before_its_load,
    short_requests_with_long_replies_are_refused_or_spread_over_commits,
);

async fn transfers_in_opposite_orders_all_finish_and_conserve_money(engine: Engine) {
    let (first, names) = (
        Rig::new(engine, Strategy::Optimistic).await,
        ["ann", "bob", "cy"],
    );
    let strategies = Strategy::ALL.into_iter();
    for strategy in strategies.filter(|it| it.is_safe() && runs_on(*it, &first.site)) {
        let rig = first.neighbour(strategy);
        let opening = transaction(names.map(|name| open(name, "10")));
        assert_eq!(count(&rig.crowd([opening]).await, None), 1);
        let transfers = [
            (0, 1, "1.5"),
            (1, 0, "2"),
            (1, 2, "3"),
            (2, 1, "4"),
            (2, 0, "5"),
            (0, 2, "6"),
        ];
        let transfers = transfers.map(|(from, to, amount)| {
            transaction([withdraw(names[from], amount), deposit(names[to], amount)])
        });
        assert_eq!(count(&rig.crowd(transfers).await, None), 6, "{strategy:?}");
        for (name, balance) in names.into_iter().zip([9.5, 10.5, 10.0]) {
            let (service, name) = (rig.service(), id(name));
            let account = json!(service.account(&name).await.unwrap());
            assert_eq!(account["balance"], balance.to_string(), "{strategy:?}");
            let entries = service.entries(&name, &Default::default()).await.unwrap();
            let deltas = entries.items.iter().map(|entry| json!(entry.delta));
            let deltas = deltas.map(|delta| delta.as_str().unwrap().parse::<f64>().unwrap());
            assert_eq!(deltas.sum::<f64>(), balance, "{strategy:?}");
        }
    }
}

async fn a_seat_a_ticket_and_the_payment_or_nothing(engine: Engine) {
    let rig = Rig::new(engine, Strategy::Batched).await;
    rig.ok(transaction([set("ticket", 1), open("ann", "20")]))
        .await;
    let ticket = id_of(&rig.ok(hold(&[("ticket", 1)])).await);
    let checkout = || {
        transaction([
            confirm(ticket.clone()),
            book("seat", 1, 2),
            withdraw("ann", "25"),
        ])
    };
    let writes = vec![
        (None, checkout()),
        (None, deposit("ann", "5")),
        (Some("k"), checkout()),
    ];
    let written = rig.batch(set("other", 1), writes).await;
    let refusal = written[0].result.as_ref().unwrap_err();
    assert_eq!(
        (refusal.code, refusal.step),
        (Code::InsufficientFunds, Some(2))
    );
    let results = body(&written[2]);
    assert_eq!(results["results"][2]["balance"], "0");
    assert_eq!(body(&rig.write_once("k", checkout()).await), results);
    assert_eq!(rig.level("ticket").await, (0, 0));
    let booked = rig
        .service()
        .reservations(&Default::default())
        .await
        .unwrap();
    assert_eq!(json!(booked.items), json!([results["results"][1]]));
}

async fn a_transaction_past_a_limit_is_refused_before_its_load(engine: Engine) {
    let rig = Rig::new(engine, Strategy::Batched).await;
    let skus = Vec::from_iter((0..1001).map(|number| number.to_string()));
    let mut carts = Vec::new();
    for some in skus.chunks(500) {
        rig.ok(import(
            some.iter().map(|sku| json!({"sku": sku, "quantity": 1})),
        ))
        .await;
        let cart = Vec::from_iter(some.iter().map(|sku| (&**sku, 1)));
        carts.push(id_of(&rig.ok(hold(&cart)).await));
    }
    let cancels = |count| transaction(carts[..count].iter().cloned().map(Command::cancel_hold));
    rig.tap.take_counts();
    for (command, cause) in [
        (cancels(3), "at most 1000 SKUs"),
        (transaction(vec![decrease("1", 1); 101]), "1 to 100 entries"),
    ] {
        let refusal = rig.refused(command).await;
        assert!(refusal.detail.contains(cause), "{refusal}");
    }
    assert_eq!(rig.tap.take_counts(), (2, 0), "it only looks the holds up");
    rig.ok(cancels(2)).await;
}

async fn short_requests_with_long_replies_are_refused_or_spread_over_commits(engine: Engine) {
    let rig = Rig::new(engine, Strategy::Batched).await;
    let skus = Vec::from_iter((0..200).map(|number| format!("{number:0200}")));
    let items = skus.iter().map(|sku| json!({"sku": sku, "quantity": 100}));
    rig.ok(import(items)).await;
    let cart = Vec::from_iter(skus.iter().map(|sku| (&**sku, 1)));
    let holds = transaction(vec![hold(&cart); 20]);
    let refusal = rig.refused(holds).await;
    assert!(refusal.detail.contains("rows and events"), "{refusal}");
    assert_eq!(rig.level(&skus[0]).await, (100, 0));

    rig.ok(open("ann", "0")).await;
    let sql = rig.site.connect().sql;
    let holdings = skus
        .iter()
        .map(|it| format!("('{}', 'ann', '{it}', '1')", rig.tenant));
    let holdings = Vec::from_iter(holdings).join(",");
    let insert = Statement::write(format!("INSERT INTO holdings VALUES {holdings}"));
    sql.query(insert).await.unwrap();
    let deposits = |count| transaction(vec![deposit("ann", "1"); count]);
    let refusal = rig.refused(deposits(100)).await;
    assert!(refusal.detail.contains("replies"), "{refusal}");

    let writes = vec![(None, deposits(30)); 3];
    let written = rig.batch(set("other", 1), writes).await;
    assert_eq!(count(&written, None), 3);
    assert_eq!(
        rig.tap.take_counts().1,
        2,
        "the third waits for a commit of its own"
    );
    assert_eq!(
        json!(rig.service().account(&id("ann")).await.unwrap())["balance"],
        "90"
    );
}
