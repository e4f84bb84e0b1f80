//! Once everything has come to rest, holds the database to itself and to what customers were told.

use std::collections::BTreeMap;

use fencepost::platform::lock;
use fencepost::sql::Statement;

use super::books::{INVARIANTS, MARKS};
use super::history::{Fate, History};
use crate::servers::DatabaseServer;
use crate::world::World;
use crate::{Branch, Broken};

pub fn audit(world: &World, database: &DatabaseServer, history: &History) {
    for (broken, promise, breaches) in INVARIANTS {
        if let Some(row) = database.query(Statement::read(breaches)).first() {
            world.fail(broken, format!("not so that {promise}: {row:?}"));
        }
    }
    let audit = Audit {
        world,
        database,
        history,
    };
    audit.writes();
    audit.levels();
    audit.sold_outs();
}

struct Audit<'a> {
    world: &'a World,
    database: &'a DatabaseServer,
    history: &'a History,
}

impl Audit<'_> {
    fn writes(&self) {
        let (rows, writes) = (
            self.database.query(Statement::read(MARKS)),
            lock(&self.history.writes),
        );
        let times = |mark: &str| rows.iter().filter(|row| row.text(0) == Ok(mark)).count();
        let mut fates = BTreeMap::<&str, Vec<Fate>>::new();
        for (marks, fate) in writes.iter() {
            marks
                .iter()
                .for_each(|mark| fates.entry(mark).or_default().push(*fate));
            // Several writes can leave any other mark, but only this one its serial numbers.
            let serials = marks.iter().filter(|mark| mark.parse::<usize>().is_ok());
            let found = Vec::from_iter(serials.map(|mark| times(mark)));
            if found.contains(&0) && found.contains(&1) {
                let detail = format!("the steps {marks:?} were applied in part");
                self.world.fail(Broken::NotExactlyOnce, detail);
            }
        }
        for (mark, fates) in fates {
            let count = |fate| fates.iter().filter(|it| **it == fate).count();
            let (least, times) = (count(Fate::Applied), times(mark));
            if !(least..=least + count(Fate::Unknown)).contains(&times) {
                let detail = format!("the writes of \"{mark}\" ended {fates:?}, and left {times}");
                self.world.fail(Broken::NotExactlyOnce, detail);
            }
            (self.world).reach_if(times > least, Branch::AppliedUnacknowledged);
        }
    }

    /// Each level in an answer is what the ledger adds up to at that version.
    fn levels(&self) {
        let select = "SELECT 1 FROM (SELECT SUM(delta) AS total FROM movements
            WHERE sku = ? AND version <= ?) WHERE total = ?";
        for stock in lock(&self.history.objects).iter() {
            if let Some(on_hand) = stock["on_hand"].as_i64() {
                let bears_out = Statement::read(select)
                    .bind(stock["sku"].as_str())
                    .bind(stock["version"].as_i64())
                    .bind(on_hand);
                self.expect(bears_out, || format!("a customer was told {stock}"));
            }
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
