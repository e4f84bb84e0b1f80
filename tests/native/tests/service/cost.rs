//! What a request costs, by each database's own count.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use fencepost::platform::BoxFuture;
use fencepost::sql::{Dialect, Rows, Sql, SqlError, Statement};
use fencepost_service::{Command, Database, Service, StockQuery, Strategy};
use futures_util::future::join_all;
use serde_json::json;

use crate::commands::*;
use crate::engines::{Engine, Site};
use crate::rig::{Rig, body};

crate::on_every_database!(
    an_uncontended_write_is_a_load_and_a_commit,
    a_request_reads_no_more_rows_after_a_long_history,
    a_sale_reads_few_of_many_expired_lines,
);

async fn an_uncontended_write_is_a_load_and_a_commit(engine: Engine) {
    for strategy in [Strategy::Batched, Strategy::DurableObject] {
        let rig = Rig::new(engine, strategy).await;
        for command in [
            set("tea", 5),
            decrease("tea", 1),
            import([json!({"sku": "cup", "quantity": 5})]),
            hold(&[("tea", 1), ("cup", 1)]),
            book("chair", 1, 2),
            open("ann", "5"),
            quote("gold", "1"),
            order("ann", "buy", "1", "gold"),
        ] {
            assert_eq!(rig.write(command).await.trace.database_calls, 2);
            assert_eq!(rig.tap.take_counts(), (1, 1));
        }
        // A command that names a hold or a reservation first has to look its keys up.
        let held = id_of(&rig.ok(hold(&[("tea", 1)])).await);
        let booked = id_of(&rig.ok(book("chair", 2, 3)).await);
        rig.tap.take_counts();
        for command in [confirm(held), shift(&booked, "sofa", 2, 3)] {
            assert_eq!(rig.write(command).await.trace.database_calls, 3);
            assert_eq!(rig.tap.take_counts(), (2, 1));
        }
    }
}

/// Asks the server, before and after each batch, how many rows the session has read.
struct Metered(Arc<dyn Sql>, AtomicI64);

impl Sql for Metered {
    fn dialect(&self) -> Dialect {
        self.0.dialect()
    }

    fn batch<'a>(&'a self, batch: &'a [Statement]) -> BoxFuture<'a, Result<Vec<Rows>, SqlError>> {
        let meter = [Statement::read(match self.dialect() {
            Dialect::Postgres => {
                "SELECT SUM(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class \
                 WHERE relnamespace = 'public'::regnamespace"
            }
            _ => {
                "SELECT CAST(SUM(variable_value) AS SIGNED) FROM performance_schema.session_status \
                 WHERE variable_name LIKE 'Handler_read%'"
            }
        })];
        Box::pin(async move {
            let mut results = self.0.batch(&[&meter, batch, &meter].concat()).await?;
            let (after, before) = (results.pop().unwrap(), results.remove(0));
            (self.1).fetch_add(after[0].int(0)? - before[0].int(0)?, Relaxed);
            Ok(results)
        })
    }
}

/// A service, and a count of the rows that it has read since the last count.
pub fn metered(rig: &Rig) -> (Service, impl Fn() -> i64 + use<>) {
    let (d1, engine) = (rig.site.d1(), rig.site.engine);
    let metered = Arc::new(Metered(rig.site.connect().sql, 0.into()));
    let sql: Arc<dyn Sql> = match engine {
        Engine::D1 => d1.clone(),
        _ => metered.clone(),
    };
    let count = move || d1.rows_read.swap(0, Relaxed) + metered.1.swap(0, Relaxed);
    // On lanes of its own, since one that is running would keep its database.
    let mut rig = Rig {
        tenant: rig.tenant.clone(),
        ..Rig::at(rig.site.clone(), rig.settings.strategy)
    };
    rig.lane_database = Some(Database::plain(sql.clone()));
    (rig.service_on(Database::plain(sql)), count)
}

/// The rows that each kind of request reads. Two of a kind are one batch.
async fn rows_read(rig: &Rig) -> Vec<i64> {
    let (mut counts, (service, count)) = (Vec::new(), metered(rig));
    let mut write = async |commands: [Command; 2]| {
        let written = join_all(commands.map(|command| service.write(command, None))).await;
        assert_eq!(written[0].trace.batch_size, 2);
        counts.push(count());
        [0, 1].map(|at| body(&written[at]))
    };
    let (skus, resources) = (["cup", "tea"], ["chair", "sofa"]);
    write(skus.map(|sku| decrease(sku, 1))).await;
    let held = write(skus.map(|sku| hold(&[(sku, 1)]))).await;
    write(held.map(|it| confirm(id_of(&it)))).await;
    let booked = write(resources.map(|it| book(it, 1, 2))).await;
    write([0, 1].map(|at| shift(&id_of(&booked[at]), resources[at], 2, 3))).await;
    write(booked.map(|it| Command::cancel_reservation(id_of(&it)))).await;
    write(["gold", "tin"].map(|symbol| order("ann", "buy", "1", symbol))).await;

    let held = write(skus.map(|sku| hold(&[(sku, 1)]))).await;
    write([0, 1].map(|at| edit(&id_of(&held[at]), &[(skus[at], 2)]))).await;
    write([deposit("ann", "1"), withdraw("ann", "1")]).await;

    service.stock(&id("tea")).await.unwrap();
    counts.push(count());
    let named = StockQuery {
        sku: skus.map(id).into(),
        ..StockQuery::default()
    };
    let first = || json!({"limit": "1"});
    for query in [named, parse(json!({"prefix": "t"})), parse(first())] {
        assert!(!service.stocks(&query).await.unwrap().items.is_empty());
        counts.push(count());
    }
    for mut query in [
        json!({}),
        json!({"status": "held"}),
        json!({"sku": "tea"}),
        json!({"sku": "tea", "status": "held"}),
        json!({"reference": "order 7"}),
        json!({"reference": "order 7", "sku": "cup", "status": "held"}),
    ] {
        query["limit"] = json!("1");
        let page = service.holds(&parse(query.clone())).await.unwrap();
        counts.push(count());
        query["cursor"] = json!(page.next.unwrap_or_default());
        assert_eq!(service.holds(&parse(query)).await.unwrap().items.len(), 1);
        counts.push(count());
    }
    service
        .movements(&id("tea"), &parse(first()))
        .await
        .unwrap();
    counts.push(count());
    service.entries(&id("ann"), &parse(first())).await.unwrap();
    counts.push(count());
    for after in ["0", "5", "now"] {
        let query = parse(json!({"after": after, "limit": "1"}));
        service.events(&query).await.unwrap();
        counts.push(count());
    }
    for resource in [json!("chair"), json!(null)] {
        let day = parse(json!({"resource": resource, "from": hour(96), "to": hour(120)}));
        assert_eq!(service.reservations(&day).await.unwrap().items.len(), 1);
        counts.push(count());
    }
    counts
}

/// A table of the numbers `n` from 1 to 10,000.
pub async fn numbers(sql: &dyn Sql) -> &'static str {
    let digits = Vec::from_iter((0..10).map(|digit| format!("({digit})"))).join(", ");
    for statement in [
        "CREATE TABLE digits (n INTEGER)".to_owned(),
        format!("INSERT INTO digits VALUES {digits}"),
    ] {
        sql.query(Statement::write(statement)).await.unwrap();
    }
    "(SELECT 1 + a.n + 10 * b.n + 100 * c.n + 1000 * d.n AS n \
     FROM digits AS a, digits AS b, digits AS c, digits AS d) AS numbers"
}

/// Gives the tenant 10,000 of everything: of other keys, and in the past and future of its own.
async fn add_history(rig: &Rig) {
    let sql = rig.site.connect().sql;
    let numbers = numbers(&*sql).await;
    let (id, start) = (sql.dialect().concat(&["'old'", "n"]), hour(0).ms());
    let reservation = |id: &str, end: &str| {
        format!("{id}, 'chair', {end} - 1, {end}, 'confirmed', 'ann', NULL, NULL, {end}, NULL")
    };
    let (early_id, line) = (
        sql.dialect().concat(&["'ancient'", "n"]),
        r#"{"sku":"tea","quantity":1}"#,
    );
    let future_id = sql.dialect().concat(&["'new'", "n"]);
    let reservations = "reservations (tenant, id, resource, starts_at, ends_at, status, customer, \
        metadata, expires_at, taken_until, held_until)";
    for (table, row) in [
        ("key_versions", format!("{id}, 1, 0")),
        ("stock", format!("{id}, 0, 0, 1, 0, 0")),
        ("stock", format!("{early_id}, 0, 0, 1, 0, 1")),
        (
            "movements",
            format!("'tea', -n, {id}, 0, 'set', NULL, NULL, 0"),
        ),
        (
            "holds",
            format!("{id}, 'confirmed', '[{line}]', 0, {id}, 1, 0, 0"),
        ),
        ("hold_skus", format!("'tea', 'confirmed', 0, {id}")),
        ("events", "1000000 + n, 0, '[]', 0".into()),
        (
            "entries",
            format!("'ann', -n, {id}, '0', 'deposit', NULL, 0"),
        ),
        ("hold_lines", format!("'tea', {start} * 2 + n, {id}, 0")),
        (reservations, reservation(&id, &format!("{start} - n"))),
        (
            reservations,
            reservation(&future_id, &format!("{start} * 2 + n")),
        ),
        ("accounts", format!("{id}, '0', 0")),
        ("holdings", format!("{id}, 'gold', '1'")),
        ("prices", format!("{id}, '1'")),
        (
            "orders",
            format!("'ann', -n, {id}, 'gold', 'buy', '1', '1', '1', 0"),
        ),
        ("idempotency_records", format!("{id}, '', 200, '', 0")),
    ] {
        let insert = format!(
            "INSERT INTO {table} SELECT '{}', {row} FROM {numbers}",
            rig.tenant
        );
        sql.query(Statement::write(insert)).await.unwrap();
    }
}

async fn a_request_reads_no_more_rows_after_a_long_history(engine: Engine) {
    let rig = Rig::at(Site::new(engine).await, Strategy::Batched);
    let opening = [
        set("cup", 100),
        set("tea", 100),
        hold(&[("tea", 1)]),
        book("chair", -2, -1),
        book("chair", 100, 101),
        open("ann", "100"),
        quote("gold", "1"),
        quote("tin", "1"),
        order("ann", "buy", "1", "gold"),
    ];
    for command in opening {
        rig.ok(command).await;
    }
    let young = rows_read(&rig).await;
    add_history(&rig).await;
    let mut old = rows_read(&rig).await;
    // Statistics change the plans. MySQL gathers its own.
    if engine != Engine::Mysql {
        let sql = rig.service().database.sql;
        sql.query(Statement::write("ANALYZE")).await.unwrap();
        old.extend(rows_read(&rig).await);
    }
    println!("{engine:?}: {young:?} rows with no history, {old:?} with");
    assert!(young.iter().all(|rows| *rows > 0));
    // The row that ends a range counts as read, and a planner may scan a table of a few rows.
    let mut pairs = old.iter().zip(young.iter().cycle());
    assert!(pairs.all(|(old, young)| *old < young + 20));
}

async fn a_sale_reads_few_of_many_expired_lines(engine: Engine) {
    let rig = Rig::at(Site::new(engine).await, Strategy::Optimistic);
    let (sql, tenant) = (rig.site.connect().sql, &rig.tenant);
    let (numbers, far) = (numbers(&*sql).await, hour(1_000_000).ms());
    let hold = sql.dialect().concat(&["'hold '", "n"]);
    let (service, count) = metered(&rig);
    for (sku, expired) in [("few live", 9_990), ("few expired", 500), ("even", 5_000)] {
        rig.ok(set(sku, 20_000)).await;
        let expiry = format!("CASE WHEN n <= {expired} THEN 1 ELSE {far} END");
        let fill = [
            format!(
                "INSERT INTO hold_lines SELECT '{tenant}', '{sku}', {expiry}, {hold}, 2 FROM {numbers}"
            ),
            format!("UPDATE stock SET held = 20000 WHERE sku = '{sku}'"),
        ];
        sql.batch(&fill.map(Statement::write)).await.unwrap();
        let sale = body(&service.write(decrease(sku, 1), None).await);
        assert_eq!(sale["held"], 2 * (10_000 - expired), "{sku}");
        let rows = count();
        assert!(rows < 10_000 || sku == "even", "{sku}: {rows} rows");
        let balance = format!(
            "SELECT held - (SELECT SUM(quantity) FROM hold_lines WHERE sku = '{sku}') AS gap \
             FROM stock WHERE sku = '{sku}'"
        );
        assert_eq!(
            sql.query(Statement::read(balance)).await.unwrap()[0].int(0),
            Ok(0)
        );
    }
}
