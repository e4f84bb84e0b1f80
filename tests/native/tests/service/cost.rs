//! What a write costs, by each database's own count.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use fencepost::platform::BoxFuture;
use fencepost::sql::{Dialect, Rows, Sql, SqlError, Statement};
use fencepost_service::{Command, Database, Strategy};
use serde_json::json;

use crate::commands::*;
use crate::engines::{Engine, Site};
use crate::rig::{Rig, body};

crate::on_every_database!(
    an_uncontended_write_is_a_load_and_a_commit,
    a_write_reads_no_more_rows_after_a_long_history,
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
        for command in [Command::confirm_hold(held), shift(&booked, "sofa", 2, 3)] {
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

/// The rows that each kind of write reads.
async fn rows_read(rig: &Rig) -> Vec<i64> {
    let d1 = rig.site.d1();
    let metered = Arc::new(Metered(rig.site.connect().sql(), 0.into()));
    let (sql, counter): (Arc<dyn Sql>, _) = match rig.site.engine {
        Engine::D1 => (d1.clone(), &d1.rows_read),
        _ => (metered.clone(), &metered.1),
    };
    let (service, mut counts) = (rig.service_on(Database::Plain(sql)), Vec::new());
    let mut write = async |command| {
        let reply = body(&service.write(command, None).await);
        counts.push(counter.swap(0, Relaxed));
        reply
    };
    write(decrease("tea", 1)).await;
    let held = id_of(&write(hold(&[("tea", 1)])).await);
    write(Command::confirm_hold(held)).await;
    let booked = id_of(&write(book("chair", 1, 2)).await);
    write(shift(&booked, "chair", 2, 3)).await;
    write(Command::cancel_reservation(booked)).await;
    write(order("ann", "buy", "1", "gold")).await;
    counts
}

/// Gives the tenant's SKU, resource and account `10 ^ digits` of everything, past and future.
async fn add_history(rig: &Rig, digits: u32) {
    let sql = rig.site.connect().sql();
    let digit = Vec::from_iter((0..10).map(|digit| format!("({digit})"))).join(", ");
    let term = |place| format!("d{place}.n * {}", 10_i64.pow(place));
    let table = |place| format!("digits AS d{place}");
    let numbers = format!(
        "(SELECT 1 + {} AS n FROM {}) AS numbers",
        Vec::from_iter((0..digits).map(term)).join(" + "),
        Vec::from_iter((0..digits).map(table)).join(", "),
    );
    let (id, start) = (sql.dialect().concat(&["'old'", "n"]), hour(0).ms());
    let reservation = |id: &str, end: &str| {
        format!("{id}, 'chair', {end} - 1, {end}, 'confirmed', 'ann', NULL, NULL, {end}, NULL")
    };
    let future_id = sql.dialect().concat(&["'new'", "n"]);
    let rows = [
        (
            "movements",
            format!("'tea', -n, {id}, 0, 'set', NULL, NULL, 0"),
        ),
        ("holds", format!("{id}, 'confirmed', '[]', 0, NULL")),
        ("hold_lines", format!("'tea', {start} * 2 + n, {id}, 0")),
        ("reservations", reservation(&id, &format!("{start} - n"))),
        (
            "reservations",
            reservation(&future_id, &format!("{start} * 2 + n")),
        ),
        (
            "orders",
            format!("'ann', -n, {id}, 'gold', 'buy', '1', '1', '1', 0"),
        ),
        ("idempotency_records", format!("{id}, '', 200, '', 0")),
    ];
    let insert = |(table, row)| {
        let tenant = &rig.tenant;
        format!("INSERT INTO {table} SELECT '{tenant}', {row} FROM {numbers}")
    };
    let setup = [
        "CREATE TABLE digits (n INTEGER)".to_owned(),
        format!("INSERT INTO digits VALUES {digit}"),
    ];
    for statement in setup.into_iter().chain(rows.map(insert)) {
        sql.query(Statement::write(statement)).await.unwrap();
    }
}

async fn a_write_reads_no_more_rows_after_a_long_history(engine: Engine) {
    let rig = Rig::at(Site::new(engine).await, Strategy::Optimistic);
    for command in [
        set("tea", 100),
        hold(&[("tea", 1)]),
        book("chair", -2, -1),
        book("chair", 100, 101),
        open("ann", "100"),
        quote("gold", "1"),
        order("ann", "buy", "1", "gold"),
    ] {
        rig.ok(command).await;
    }
    let young = rows_read(&rig).await;
    add_history(&rig, 4).await;
    let mut old = rows_read(&rig).await;
    // Statistics change the plans. MySQL gathers its own.
    if engine != Engine::Mysql {
        let sql = rig.service().database.sql();
        sql.query(Statement::write("ANALYZE")).await.unwrap();
        old.extend(rows_read(&rig).await);
    }
    println!("{engine:?}: {young:?} rows with no history, {old:?} with");
    assert!(young.iter().all(|rows| *rows > 0));
    // The row that ends a range counts as read, and a planner may scan a table of a few rows.
    let mut pairs = old.iter().zip(young.iter().cycle());
    assert!(pairs.all(|(old, young)| *old < young + 20));
}
