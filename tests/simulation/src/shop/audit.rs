//! Once everything has come to rest, holds the database to itself and to what customers were told.

use fencepost::platform::lock;
use fencepost::sql::Statement;
use serde_json::json;

use super::history::{Fate, History};
use super::trades::Trade;
use crate::servers::DatabaseServer;
use crate::world::World;
use crate::{Branch, Broken};

pub fn audit(world: &World, database: &DatabaseServer, trade: &Trade, history: &History) {
    for (broken, promise, breaches) in trade.invariants {
        if let Some(row) = database.query(Statement::read(*breaches)).first() {
            world.fail(*broken, format!("not so that {promise}: {row:?}"));
        }
    }
    let audit = Audit {
        world,
        database,
        history,
    };
    audit.writes(trade.serials);
    audit.statuses();
    audit.levels();
    audit.readings();
    audit.sold_outs();
}

struct Audit<'a> {
    world: &'a World,
    database: &'a DatabaseServer,
    history: &'a History,
}

impl Audit<'_> {
    fn writes(&self, serials: &str) {
        let rows = self.database.query(Statement::read(serials));
        for (serial, fate) in lock(&self.history.fates).iter().enumerate() {
            let marks = rows.iter().filter(|row| row.int(0) == Ok(serial as i64));
            match (fate, marks.count()) {
                (Some(Fate::Applied), 1) | (None | Some(Fate::NotApplied | Fate::Unknown), 0) => {}
                (Some(Fate::Unknown), 1) => self.world.reach(Branch::AppliedUnacknowledged),
                (fate, times) => {
                    let detail = format!("write {serial} ended {fate:?}, and has {times} rows");
                    self.world.fail(Broken::NotExactlyOnce, detail);
                }
            }
        }
    }

    /// A status that is final stays. Only a confirmed reservation can still be cancelled.
    fn statuses(&self) {
        let select = "SELECT 1 FROM holds WHERE id = ?1 AND ?2 IN (status, 'held')
            UNION ALL SELECT 1 FROM reservations WHERE id = ?1
            AND (?2 IN (status, 'held') OR (?2, status) = ('confirmed', 'cancelled'))";
        for (id, told) in lock(&self.history.statuses).iter() {
            let bears_out = Statement::read(select).bind(id.as_str()).bind(*told);
            self.expect(bears_out, || format!("{id} was said to be {}", json!(told)));
        }
    }

    /// Each level in an answer is what the ledger adds up to at that version.
    fn levels(&self) {
        let select = "SELECT 1 FROM (SELECT SUM(delta) AS total FROM movements
            WHERE sku = ? AND version <= ?) WHERE total = ?";
        for stock in lock(&self.history.answers).iter() {
            if let Some(on_hand) = stock["on_hand"].as_i64() {
                let bears_out = Statement::read(select)
                    .bind(stock["sku"].as_str())
                    .bind(stock["version"].as_i64())
                    .bind(on_hand);
                self.expect(bears_out, || format!("a customer was told {stock}"));
            }
        }
    }

    /// A hold that was confirmed after a read was counted as held by it.
    fn readings(&self) {
        let select = "SELECT 1 FROM (SELECT TOTAL(-delta) AS units FROM movements WHERE sku = ?
            AND version > ? AND hold IN (SELECT value FROM json_each(?))) WHERE units <= ?";
        for (stock, holds) in lock(&self.history.readings).iter() {
            let bears_out = Statement::read(select)
                .bind(&stock.sku)
                .bind(stock.version)
                .bind(json!(holds).to_string())
                .bind(stock.held);
            self.expect(bears_out, || format!("a read gave {stock:?}"));
        }
    }

    /// Holds that have lapsed add to what is available, so the stored level is a lower bound.
    /// The levels between the writes of one batch are never stored, and cannot be checked.
    fn sold_outs(&self) {
        let select = "SELECT 1 FROM stock_history WHERE sku = ?1 AND at_us <= ?4
            AND (spare <= ?2 OR (writes > 1 AND at_us >= ?3))
            AND at_us >= (SELECT MAX(at_us) FROM stock_history WHERE sku = ?1 AND at_us <= ?3)";
        for refusal in lock(&self.history.sold_outs).iter() {
            let (sku, available) = (refusal.sku.as_str(), refusal.available);
            let bears_out = Statement::read(select).bind(sku).bind(available);
            let during = [refusal.from_us as i64, refusal.until_us as i64];
            let claim = || format!("{available} of {sku} were said to be left during {during:?}");
            self.expect(bears_out.bind_all(during), claim);
        }
    }

    fn expect(&self, bears_out: Statement, claim: impl Fn() -> String) {
        if self.database.query(bears_out).is_empty() {
            self.world.fail(Broken::FalseAnswer, claim());
        }
    }
}
