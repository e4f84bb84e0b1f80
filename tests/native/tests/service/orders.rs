//! Accounts and orders.

use fencepost_service::{Code, Strategy};
use serde_json::json;

use crate::commands::*;
use crate::engines::Engine;
use crate::rig::Rig;

crate::on_every_database!(money_is_exact_and_never_overdrawn);

async fn money_is_exact_and_never_overdrawn(engine: Engine) {
    let rig = Rig::new(engine, Strategy::Batched).await;
    rig.ok(open("ann", "0.3")).await;
    rig.ok(open("bo", "100000000000000000000.00000001")).await;
    rig.ok(quote("gold", "0.1")).await;
    for (command, code) in [
        (open("ann", "9"), Code::AlreadyExists),
        (order("cy", "buy", "1", "gold"), Code::NotFound),
        (order("ann", "buy", "1", "tin"), Code::NotFound),
        (
            order("ann", "buy", "3.0000001", "gold"),
            Code::InsufficientFunds,
        ),
        (order("ann", "sell", "1", "gold"), Code::InsufficientHolding),
    ] {
        assert_eq!(rig.refused(command).await.code, code);
    }
    for _ in 0..3 {
        rig.ok(order("ann", "buy", "1", "gold")).await;
    }
    let service = rig.service();
    let account = async |name| json!(service.account(&id(name)).await.unwrap());
    assert_eq!(
        account("ann").await,
        json!({"id": "ann", "balance": "0", "holdings": [{"symbol": "gold", "quantity": "3"}]})
    );
    rig.ok(order("ann", "sell", "3", "gold")).await;
    assert_eq!(
        account("ann").await,
        json!({"id": "ann", "balance": "0.3", "holdings": []})
    );
    let rounded = rig.ok(order("bo", "buy", "0.00000025", "gold")).await;
    assert_eq!(rounded["cost"], "0.00000003");
    let left = "99999999999999999999.99999998";
    assert_eq!(account("bo").await["balance"], left);

    for (owner, sides) in [
        (Some("ann"), json!(["buy", "buy", "buy", "sell"])),
        (None, json!(["buy", "buy", "buy", "sell", "buy"])),
    ] {
        let (mut listed, mut cursor) = (Vec::new(), Some(String::new()));
        while cursor.is_some() {
            let query = parse(json!({"account": owner, "cursor": cursor, "limit": "3"}));
            let page = service.orders(&query).await.unwrap();
            listed.extend(page.items.iter().map(|order| order.side));
            cursor = page.next;
        }
        assert_eq!(json!(listed), sides);
    }
}
