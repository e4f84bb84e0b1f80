//! Sandboxes and the sweep.

use std::sync::Arc;

use fencepost::runtime;
use fencepost::sql::Statement;
use fencepost_service::{Code, SandboxCaps, Sandboxes, Strategy, sweep};
use serde_json::json;

use crate::commands::*;
use crate::engines::{Engine, Site};
use crate::rig::{Rig, body};

crate::on_every_database!(the_sweep_takes_all_that_has_ended_and_nothing_else);

async fn the_sweep_takes_all_that_has_ended_and_nothing_else(engine: Engine) {
    let rig = Rig::at(Site::new(engine).await, Strategy::Optimistic);
    let sql = rig.service().database.sql;
    let sandboxes = Sandboxes {
        sql: Arc::clone(&sql),
        runtime: runtime::system(),
        caps: SandboxCaps {
            open: Some(1),
            requests: None,
            life_ms: 3_600_000,
        },
    };
    let request = parse(json!({"strategy": "none", "work_ms": 1}));
    let token = sandboxes.create(&request).await.unwrap().token;
    let surplus = sandboxes.create(&request).await.unwrap_err();
    assert_eq!(surplus.code, Code::RateLimited);
    let sandbox = sandboxes.find(&token).await.unwrap();
    assert_eq!(sandbox.settings.strategy, Strategy::None);
    let visitor = Rig {
        tenant: sandbox.tenant,
        ..rig.clone()
    };
    let long = "🫖".repeat(200);
    for command in [
        set(&long, 120),
        hold(&[(&*long, 1); 120]),
        set("tea", 5),
        hold(&[("tea", 1)]),
        declare("chair", 2, 0),
        book("chair", 1, 2),
        open("ann", "5"),
        quote("gold", "1"),
        order("ann", "buy", "1", "gold"),
    ] {
        visitor.ok(command).await;
    }
    // Only an erasure that is cut short leaves a row in its queue.
    let queue = Statement::write("INSERT INTO erasures VALUES (?, 'r')");
    (sql.query(queue.bind(visitor.tenant.as_str())).await).unwrap();
    body(&rig.write_once("k", set("tea", 1)).await);

    let has_visitor = async |table: &str| {
        let select = Statement::read(format!("SELECT tenant FROM {table} WHERE tenant = ?"));
        let rows = sql.query(select.bind(visitor.tenant.as_str())).await;
        !rows.unwrap().is_empty()
    };
    for table in tables_with_a_tenant(engine) {
        assert!(has_visitor(&table).await, "no command above fills {table}");
    }

    assert!(sandboxes.ended(10).await.unwrap().is_empty());
    let end = Statement::write("UPDATE sandboxes SET expires_at = 0");
    sql.query(end).await.unwrap();
    assert_eq!(
        sandboxes.find(&token).await.unwrap_err().code,
        Code::Unauthorized
    );
    let ended = sandboxes.ended(10).await.unwrap();
    sandboxes.remove(&ended, &*sql).await.unwrap();
    for table in tables_with_a_tenant(engine) {
        assert!(!has_visitor(&table).await, "{table} was not swept");
    }
    assert_eq!(rig.level("tea").await, (1, 0));

    // More than a quarter of an hour brings at 100 writes a second.
    let id = sql.dialect().concat(&["a.n", "' '", "b.n", "' '", "c.n"]);
    let numbers = match engine {
        Engine::D1 => format!(
            "SELECT value AS n FROM json_each('{:?}')",
            Vec::from_iter(0..48)
        ),
        _ => Vec::from_iter((0..48).map(|n| format!("SELECT {n} AS n"))).join(" UNION ALL "),
    };
    let backlog = format!(
        "INSERT INTO idempotency_records SELECT 'main', {id}, '', 200, '{{}}', 0 \
         FROM ({numbers}) AS a, ({numbers}) AS b, ({numbers}) AS c"
    );
    sql.query(Statement::write(backlog)).await.unwrap();
    assert_eq!(sweep::records(&*sql).await.unwrap(), 48 * 48 * 48);

    rig.write_once("r", decrease("cup", 1))
        .await
        .result
        .unwrap_err();
    rig.tap.pass_seconds(7 * 86_400 - 3600);
    assert_eq!(sweep::records(&*sql).await.unwrap(), 0);
    rig.tap.pass_seconds(7200);
    assert_eq!(sweep::records(&*sql).await.unwrap(), 2);
    assert_eq!(
        body(&rig.write_once("k", set("tea", 2)).await)["on_hand"],
        2
    );

    rig.ok(book("chair", 1, 2)).await;
    rig.tap.pass_seconds(7 * 86_400 + 3600);
    assert_eq!(sweep::copies(&*sql).await.unwrap(), 0);
    rig.tap.pass_seconds(86_400);
    assert_eq!(sweep::copies(&*sql).await.unwrap(), 2);
}

pub fn tables_with_a_tenant(engine: Engine) -> Vec<String> {
    let table = |statement: &Statement| {
        let (_, definition) = statement.sql.split_once("CREATE TABLE ")?;
        Some(definition.split_once(" (\n  tenant ")?.0.to_owned())
    };
    let folder = if engine == Engine::D1 {
        "sqlite"
    } else {
        "postgres"
    };
    let tables = Vec::from_iter(crate::engines::migrations(folder).iter().filter_map(table));
    assert!(tables.len() >= 12);
    tables
}
