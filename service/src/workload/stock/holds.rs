//! Decisions about holds.

use std::collections::BTreeMap;

use super::Inventory;
use super::api::{Hold, Line, NewHold};
use super::levels::{Change, short};
use super::tables::{DELETE_LINES_OF_HOLD, HOLD_LINES, HOLDS};
use crate::limits::DEFAULT_TTL_SECONDS;
use crate::sql::row;
use crate::workload::status::Ending;
use crate::workload::{Status, Turn};
use crate::{Error, Id, Result, Ttl};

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
            turn.writes.put(&HOLD_LINES, line);
        }
        Ok(self.save(hold, turn))
    }

    pub(super) fn end(&mut self, id: &Id, ending: Ending, turn: &mut Turn) -> Result<Hold> {
        let hold = self.holds.get(id).cloned();
        let mut hold = hold.ok_or_else(|| Error::not_found("hold", id))?;
        if hold.status.has_lapsed(turn.now, Some(hold.expires_at)) {
            // Its lines lapse by themselves. This write stops a confirm that is still on its way.
            hold.status = Status::Expired;
            hold = self.save(hold, turn);
        }
        match (hold.status, ending) {
            (Status::Held, Ending::Confirm) => self.release(hold, Status::Confirmed, turn),
            (Status::Held, Ending::Cancel) => self.release(hold, Status::Cancelled, turn),
            (Status::Confirmed, Ending::Confirm)
            | (Status::Cancelled, Ending::Cancel)
            | (_, Ending::Expire) => Ok(hold),
            (status, _) => Err(status.not_held("hold")),
        }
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
        }
        (turn.writes).amend(&DELETE_LINES_OF_HOLD, &hold.id, String::new());
        Ok(self.save(Hold { status, ..hold }, turn))
    }

    fn save(&mut self, hold: Hold, turn: &mut Turn) -> Hold {
        let stored = row![
            &hold.id,
            hold.status,
            crate::json(&hold.lines),
            hold.expires_at,
            hold.reference.as_ref(),
        ];
        turn.writes.put(&HOLDS, stored);
        if let Some(loaded) = self.holds.get_mut(&hold.id) {
            loaded.status = hold.status;
        }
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
