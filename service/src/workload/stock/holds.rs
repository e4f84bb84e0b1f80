//! Decisions about holds. A hold has no key of its own: those of its SKUs guard it.

use std::collections::BTreeMap;

use super::api::{Hold, Line, MovementReason, NewHold, UpdateHold};
use super::levels::{Change, check_version, short};
use super::tables::{self, HOLD_LINES};
use super::{Inventory, key};
use crate::limits::DEFAULT_TTL_SECONDS;
use crate::sql::row;
use crate::value::{Error, Id, Result, Shortage, Status, Ttl};
use crate::workload::{Ending, Stop, Turn};

impl Inventory {
    pub(super) fn hold(&mut self, request: &NewHold, turn: &mut Turn) -> Result<Hold> {
        let wanted = totals(&request.lines);
        self.check_available(&wanted, &Units::new(), turn)?;
        let ttl_seconds = request.ttl_seconds.map_or(DEFAULT_TTL_SECONDS, Ttl::get);
        let hold = Hold {
            id: turn.id.clone(),
            status: Status::Held,
            lines: request.lines.clone(),
            expires_at: turn.now.plus_seconds(ttl_seconds),
            reference: request.reference.clone(),
            version: 1,
            created_at: Some(turn.now),
            updated_at: Some(turn.now),
        };
        for (sku, held) in wanted {
            self.apply(sku, Change::held(held), turn);
            let line = row![sku, hold.expires_at, &hold.id, held];
            turn.changes.put_new(&HOLD_LINES, line);
        }
        tables::add_hold(turn.changes, &hold);
        turn.announce("hold.created", &hold);
        Ok(hold)
    }

    pub(super) fn update(
        &mut self,
        id: &Id,
        request: &UpdateHold,
        turn: &mut Turn,
    ) -> Result<Hold, Stop> {
        let old = self.stored_hold(id)?;
        if old.status != Status::Held {
            return Err(old.status.not_held("hold").into());
        }
        guard_lines(&old, turn)?;
        check_version(request.if_version, old.version)?;
        let lines = request.lines.as_ref().unwrap_or(&old.lines);
        let (own, wanted) = (totals(&old.lines), totals(lines));
        self.check_available(&wanted, &own, turn)?;

        let ttl = request.ttl_seconds;
        let expires_at = ttl.map_or(old.expires_at, |ttl| turn.now.plus_seconds(ttl.get()));
        let mut gains = wanted.clone();
        for (sku, quantity) in own {
            *gains.entry(sku).or_default() -= quantity;
            (turn.changes).delete(&HOLD_LINES, row![sku, old.expires_at, id]);
        }
        for (sku, quantity) in wanted {
            (turn.changes).put(&HOLD_LINES, row![sku, expires_at, id, quantity]);
        }
        for (sku, gain) in gains.into_iter().filter(|(_, gain)| *gain != 0) {
            self.apply(sku, Change::held(gain), turn);
        }
        let hold = Hold {
            lines: lines.clone(),
            expires_at,
            ..old.clone()
        };
        Ok(self.save_hold(&old, hold, turn))
    }

    pub(super) fn end(&mut self, id: &Id, ending: Ending, turn: &mut Turn) -> Result<Hold, Stop> {
        let hold = self.stored_hold(id)?;
        let status = match (hold.status, ending) {
            (Status::Held, Ending::Confirm) => Status::Confirmed,
            (Status::Held, Ending::Cancel) => Status::Cancelled,
            (Status::Confirmed, Ending::Confirm)
            | (Status::Cancelled, Ending::Cancel)
            | (_, Ending::Expire) => return Ok(hold),
            (status, _) => return Err(status.not_held("hold").into()),
        };
        guard_lines(&hold, turn)?;
        for (sku, quantity) in totals(&hold.lines) {
            self.consult(sku, turn)?;
            let change = match status {
                Status::Confirmed => sale(&hold, quantity),
                _ => Change::default(),
            };
            self.release(&hold, (sku, quantity), change, turn);
        }
        Ok(self.close(&hold, status, turn))
    }

    /// An expired hold has given its units back, so it must win them again like any sale.
    pub(super) fn confirm_if_available(&mut self, id: &Id, turn: &mut Turn) -> Result<Hold, Stop> {
        let hold = self.stored_hold(id)?;
        if hold.status != Status::Expired {
            return self.end(id, Ending::Confirm, turn);
        }
        guard_lines(&hold, turn)?;
        let (wanted, mut shortages) = (totals(&hold.lines), Vec::new());
        for (&sku, &requested) in &wanted {
            // Its SKU may have been deleted since.
            let available = self.consult(sku, turn).map_or(0, |it| it.available());
            shortages.extend(Shortage::of(sku, requested, available));
        }
        if !shortages.is_empty() {
            let detail = "the hold has expired, and too few units are available of the SKUs in \
                `shortages`; nothing was sold";
            return Err(short(shortages, detail.into()).into());
        }
        for (sku, quantity) in wanted {
            self.apply(sku, sale(&hold, quantity), turn);
        }
        Ok(self.close(&hold, Status::Confirmed, turn))
    }

    /// Records its expiry, if its time has passed. That stops a confirm that is still on its way.
    pub(super) fn expire_hold(&mut self, id: &Id, turn: &mut Turn) -> Result<(), Stop> {
        let hold = self.holds.get(id);
        let lapsed = hold.filter(|it| it.status.has_lapsed(turn.now, Some(it.expires_at)));
        let Some(hold) = lapsed.cloned() else {
            return Ok(());
        };
        guard_lines(&hold, turn)?;
        // Its lines have lapsed by themselves, except where a SKU's time is behind another's.
        for (sku, quantity) in totals(&hold.lines) {
            if self.expired.clock.of(&key(sku)) < hold.expires_at && self.level(sku).is_some() {
                self.release(&hold, (sku, quantity), Change::default(), turn);
            }
        }
        self.close(&hold, Status::Expired, turn);
        Ok(())
    }

    fn stored_hold(&self, id: &Id) -> Result<Hold> {
        let hold = self.holds.get(id).cloned();
        hold.ok_or_else(|| Error::not_found("hold", id))
    }

    /// The units that a hold has already, `own`, are free to it.
    fn check_available(&self, wanted: &Units, own: &Units, turn: &mut Turn) -> Result<()> {
        let mut shortages = Vec::new();
        for (&sku, &requested) in wanted {
            let available = self.consult(sku, turn)?.available() + own.get(sku).unwrap_or(&0);
            shortages.extend(Shortage::of(sku, requested, available));
        }
        if shortages.is_empty() {
            return Ok(());
        }
        let detail = "too few units are available of the SKUs in `shortages`; nothing was changed";
        Err(short(shortages, detail.into()))
    }

    fn release(&mut self, hold: &Hold, line: (&Id, i64), change: Change, turn: &mut Turn) {
        let (sku, held) = (line.0, -line.1);
        self.apply(sku, Change { held, ..change }, turn);
        (turn.changes).delete(&HOLD_LINES, row![sku, hold.expires_at, &hold.id]);
    }

    fn close(&mut self, old: &Hold, status: Status, turn: &mut Turn) -> Hold {
        let hold = Hold {
            status,
            ..old.clone()
        };
        self.save_hold(old, hold, turn)
    }

    fn save_hold(&mut self, old: &Hold, mut hold: Hold, turn: &mut Turn) -> Hold {
        (hold.version, hold.updated_at) = (old.version + 1, Some(turn.now));
        tables::replace_hold(turn.changes, old, &hold);
        let verb = match hold.status {
            Status::Held => "updated",
            ended => ended.as_str(),
        };
        turn.announce(&format!("hold.{verb}"), &hold);
        self.holds.insert(hold.id.clone(), hold.clone());
        hold
    }
}

/// An edit since the look-up may have given it lines that were not loaded.
fn guard_lines(hold: &Hold, turn: &mut Turn) -> Result<(), Stop> {
    (hold.lines.iter()).try_for_each(|line| turn.guard_found(key(&line.sku)))
}

fn sale(hold: &Hold, quantity: i64) -> Change<'_> {
    Change {
        hold: Some(&hold.id),
        ..Change::movement(MovementReason::Confirm, -quantity, &hold.reference)
    }
}

/// By SKU.
pub(super) type Units<'a> = BTreeMap<&'a Id, i64>;

pub(super) fn totals(lines: &[Line]) -> Units<'_> {
    let mut totals = Units::new();
    for line in lines {
        *totals.entry(&line.sku).or_default() += line.quantity.get();
    }
    totals
}
