//! Tells from a commit which writes shared its batch. Each has a record of its own, where the steps of
//! a transaction have one together.

use fencepost::sql::{Statement, Value};
use serde_json::Value as Json;

use crate::Branch;
use crate::world::World;

pub fn note_commit(world: &World, statements: &[Statement], has_succeeded: bool) {
    let movements = several_rows(statements, "INSERT INTO movements");
    let is_among = movements.iter().flatten().any(|cell| cell == "poison");
    world.reach_if(is_among, Branch::PoisonedAmongOthers);
    if !has_succeeded {
        return;
    }
    let records = several_rows(statements, "INSERT INTO idempotency_records");
    let answer = |row: &Vec<Json>| serde_json::from_str::<Json>(row[3].as_str()?).ok();
    let answers = Vec::from_iter(
        records
            .iter()
            .filter(|row| row[2] == 200)
            .filter_map(answer),
    );
    let has_pair = |is_pair: fn(&Json, &Json) -> bool| {
        (answers.iter()).any(|a| answers.iter().any(|b| is_pair(a, b)))
    };
    let is_across = has_pair(|a, b| a["sku"] == "cup" && b["sku"] == "tea");
    world.reach_if(is_across, Branch::BatchedAcrossKeys);
    // Of the writes that leave a hold held, only an edit answers 200.
    let is_together = has_pair(|a, b| {
        a["lines"].is_array()
            && a["id"] == b["id"]
            && a["status"] == "held"
            && b["status"] == "confirmed"
    });
    world.reach_if(is_together, Branch::EditedAndConfirmed);
}

/// The rows that are inserted together, which come after the tenant as JSON.
fn several_rows(statements: &[Statement], insert: &str) -> Vec<Vec<Json>> {
    let rows = |statement: &Statement| match &statement.params[1..] {
        [Value::Text(json)] => serde_json::from_str(json).unwrap(),
        _ => Vec::new(),
    };
    let inserts = statements.iter().filter(|it| it.sql.starts_with(insert));
    inserts.flat_map(rows).collect()
}
