//! Decisions about holds.

use std::collections::BTreeMap;

use super::api::{Hold, Line, NewHold};
use super::levels::{Change, short};
use super::tables::{HOLD_LINES, HOLDS, hold_row};
use super::{Inventory, key};
use crate::limits::DEFAULT_TTL_SECONDS;
use crate::sql::row;
use crate::value::{Error, Id, Result, Status, Ttl};
use crate::workload::{Ending, Stop, Turn};

impl Inventory {
    pub(super) fn hold(&mut self, request: &NewHold, turn: &mut Turn) -> Result<Hold> {
        let wanted = totals(&request.lines);
        let mut lacking = Vec::new();
        for (&sku, &quantity) in &wanted {
            if quantity > self.consult(sku, turn)?.available() {
                lacking.push(sku.clone());
            }
        }
        if !lacking.is_empty() {
            let detail = "too few units are available of the SKUs in `skus`; nothing was held";
            return Err(short(lacking, detail.into()));
        }
        let ttl_seconds = request.ttl_seconds.map_or(DEFAULT_TTL_SECONDS, Ttl::get);
        let hold = Hold {
            id: turn.id.clone(),
            status: Status::Held,
            lines: request.lines.clone(),
            expires_at: turn.now.plus_seconds(ttl_seconds),
            reference: request.reference.clone(),
        };
        for (sku, held) in wanted {
            let change = Change {
                held,
                ..Change::default()
            };
            self.apply(sku, change, turn);
            let line = row![sku, hold.expires_at, &hold.id, held];
            turn.changes.put_new(&HOLD_LINES, line);
        }
        let stored = hold_row(turn.changes, &hold);
        turn.changes.put_new(&HOLDS, stored);
        Ok(hold)
    }

    pub(super) fn end(&mut self, id: &Id, ending: Ending, turn: &mut Turn) -> Result<Hold, Stop> {
        let hold = self.holds.get(id).cloned();
        let mut hold = hold.ok_or_else(|| Error::not_found("hold", id))?;
        if hold.status == Status::Held {
            (hold.lines.iter()).try_for_each(|line| turn.guard_found(key(&line.sku)))?;
        }
        if hold.status.has_lapsed(turn.now, Some(hold.expires_at)) {
            // Its lines lapse by themselves. This write stops a confirm that is still on its way.
            hold = self.close(hold, Status::Expired, turn);
        }
        Ok(match (hold.status, ending) {
            (Status::Held, Ending::Confirm) => self.release(hold, Status::Confirmed, turn)?,
            (Status::Held, Ending::Cancel) => self.release(hold, Status::Cancelled, turn)?,
            (Status::Confirmed, Ending::Confirm)
            | (Status::Cancelled, Ending::Cancel)
            | (_, Ending::Expire) => hold,
            (status, _) => return Err(status.not_held("hold").into()),
        })
    }

    fn release(&mut self, hold: Hold, status: Status, turn: &mut Turn) -> Result<Hold> {
        let held = totals(&hold.lines);
        for sku in held.keys() {
            self.consult(sku, turn)?;
        }
        for (sku, quantity) in held {
            let mut change = match status {
                Status::Confirmed => Change::movement("confirm", -quantity, &hold.reference),
                _ => Change::default(),
            };
            (change.held, change.hold) = (-quantity, Some(&hold.id));
            self.apply(sku, change, turn);
            (turn.changes).delete(&HOLD_LINES, row![sku, hold.expires_at, &hold.id]);
        }
        Ok(self.close(hold, status, turn))
    }

    fn close(&mut self, hold: Hold, status: Status, turn: &mut Turn) -> Hold {
        let hold = Hold { status, ..hold };
        let stored = hold_row(turn.changes, &hold);
        turn.changes.put(&HOLDS, stored);
        self.holds.insert(hold.id.clone(), hold.clone());
        hold
    }
}

fn totals(lines: &[Line]) -> BTreeMap<&Id, i64> {
    let mut totals = BTreeMap::new();
    for line in lines {
        *totals.entry(&line.sku).or_default() += line.quantity.get();
    }
    totals
}
