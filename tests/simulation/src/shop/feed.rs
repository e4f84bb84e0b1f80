//! Replays what the follower got into a copy of the shop, and holds that to the tables and to what
//! customers were told.

use std::collections::{BTreeMap, BTreeSet};

use fencepost::platform::lock;
use fencepost::sql::Statement;
use fencepost_service::Time;
use serde_json::{Value, json};

use super::books::{BALANCES, OBJECTS};
use super::history::History;
use super::trades::{HALL, HALL_SEATS, parse};
use crate::servers::DatabaseServer;
use crate::world::World;
use crate::{Branch, Broken, Fault};

pub fn audit(world: &World, database: &DatabaseServer, history: &History) {
    let (pages, late_confirms) = (lock(&history.pages), lock(&history.late_confirms));
    let mut copy = Replica {
        world,
        late_confirms: &late_confirms,
        objects: BTreeMap::new(),
        deleted: BTreeMap::new(),
        balances: BTreeMap::new(),
        last_id: 0,
    };
    for page in pages.iter() {
        page.events.iter().for_each(|event| copy.apply(event));
        // After a step back, what a key's time has expired is not yet due by the clock.
        if page.events.is_empty() && !world.scenario.has(Fault::ClockStepped) {
            copy.check_caught_up(Time::from_ms(page.asked_ms));
        }
    }
    copy.compare_with(database);

    let shown = Vec::from_iter(
        pages
            .iter()
            .flat_map(|page| &page.events)
            .map(|it| &it["data"]),
    );
    for object in lock(&history.objects).iter() {
        if !shown.contains(&object) {
            let detail = format!("a customer was told {object}, which no event shows");
            world.fail(Broken::FalseAnswer, detail);
        }
    }
    for (id, status) in lock(&history.statuses).iter() {
        let status = json!(status);
        if !(shown.iter()).any(|it| it["id"] == id.as_str() && it["status"] == status) {
            let detail = format!("{id} was said to be {status}, which no event shows");
            world.fail(Broken::FalseAnswer, detail);
        }
    }
}

struct Replica<'a> {
    world: &'a World,
    late_confirms: &'a BTreeSet<String>,
    /// By kind and id.
    objects: BTreeMap<(&'a str, &'a str), &'a Value>,
    /// The version that each SKU's last deletion took.
    deleted: BTreeMap<&'a str, i64>,
    balances: BTreeMap<&'a str, Vec<i64>>,
    last_id: u64,
}

impl<'a> Replica<'a> {
    fn apply(&mut self, event: &'a Value) {
        self.last_id += 1;
        let (kind, verb) = text(&event["type"]).split_once('.').unwrap();
        let new = &event["data"];
        let id = text(&new[if kind == "stock" { "sku" } else { "id" }]);
        let old = self.objects.remove(&(kind, id));
        let follows = match kind {
            "stock" => self.stock_follows(old, verb, new),
            "hold" => self.hold_follows(old, verb, new),
            "reservation" => self.reservation_follows(old, verb, new),
            "account" => {
                let balance = text(&new["balance"]).parse().unwrap();
                self.balances.entry(id).or_default().push(balance);
                true
            }
            _ => old.is_none(),
        };
        let is_next = text(&event["id"]).parse() == Ok(self.last_id);
        self.expect(follows && is_next, || {
            format!("{event} came after {}", json!(old))
        });
        if verb == "deleted" {
            self.deleted.insert(id, number(&new["version"]) + 1);
        } else {
            self.objects.insert((kind, id), new);
        }
    }

    fn stock_follows(&self, old: Option<&Value>, verb: &str, new: &Value) -> bool {
        let Some(old) = old else {
            let deleted = self.deleted.get(text(&new["sku"]));
            self.world.reach_if(deleted.is_some(), Branch::MadeAgain);
            return verb == "changed" && new["version"] == deleted.unwrap_or(&0) + 1;
        };
        let gain = |member| number(&new[member]) - number(&old[member]);
        match (verb, gain("version")) {
            ("deleted", _) => old == new && new["held"] == 0,
            (_, 0) => gain("on_hand") == 0 && gain("held") < 0,
            (_, versions) => versions == 1,
        }
    }

    fn hold_follows(&self, old: Option<&Value>, verb: &str, new: &Value) -> bool {
        let Some(old) = old else {
            return verb == "created" && new["version"] == 1;
        };
        let is_late = old["status"] == "expired"
            && verb == "confirmed"
            && self.late_confirms.contains(text(&new["id"]));
        self.world.reach_if(is_late, Branch::ConfirmedLate);
        let is_edit = verb == "updated";
        self.world.reach_if(is_edit, Branch::Edited);
        (old["status"] == "held" || is_late)
            && new["version"] == number(&old["version"]) + 1
            && new["status"] == if is_edit { "held" } else { verb }
            && (is_edit || old["lines"] == new["lines"])
    }

    /// Times are all written alike, so they compare as text.
    fn reservation_follows(&self, old: Option<&Value>, verb: &str, new: &Value) -> bool {
        let is_live = |it: &Value| matches!(text(&it["status"]), "held" | "confirmed");
        let is_in_the_way = |other: &Value| {
            is_live(other)
                && other["resource"] == new["resource"]
                && text(&other["start"]) < text(&new["end"])
                && text(&new["start"]) < text(&other["end"])
        };
        let may_happen = match (old, verb) {
            (None, _) | (_, "created") => old.is_none() && verb == "created",
            (Some(old), "confirmed" | "expired") => old["status"] == "held",
            (Some(old), _) => is_live(old),
        };
        let met = Vec::from_iter(
            self.all("reservation")
                .filter(|it| is_in_the_way(it))
                .chain([new]),
        );
        let taken_at = |time: &str| -> i64 {
            let then =
                (met.iter()).filter(|it| (text(&it["start"])..text(&it["end"])).contains(&time));
            then.map(|it| number(&it["seats"])).sum()
        };
        let capacity = if new["resource"] == HALL {
            HALL_SEATS
        } else {
            1
        };
        may_happen
            && (!is_live(new)
                || met
                    .iter()
                    .all(|it| taken_at(text(&it["start"])) <= capacity))
    }

    /// It has every expiry until `now`, and so each SKU's `held` is that of the holds that are left.
    fn check_caught_up(&self, now: Time) {
        let held = |kind| self.all(kind).filter(|it| it["status"] == "held");
        for object in held("hold").chain(held("reservation")) {
            let is_live = parse::<Time>(object["expires_at"].clone()) > now;
            self.expect(is_live, || format!("caught up at {now} with {object}"));
        }
        for stock in self.all("stock") {
            let lines = held("hold").flat_map(|hold| hold["lines"].as_array().unwrap());
            let own = lines.filter(|line| line["sku"] == stock["sku"]);
            let units: i64 = own.map(|line| number(&line["quantity"])).sum();
            let claim = || format!("caught up with {stock}, and holds of {units} units");
            self.expect(stock["held"] == units, claim);
        }
    }

    fn compare_with(&self, database: &DatabaseServer) {
        let rows = database.query(Statement::read(OBJECTS));
        for row in rows.iter() {
            let [kind, id, members] = [0, 1, 2].map(|column| row.text(column).unwrap());
            let members: BTreeMap<String, Value> = serde_json::from_str(members).unwrap();
            let copy = self.objects.get(&(kind, id));
            let is_same =
                copy.is_some_and(|it| members.iter().all(|(name, value)| it[name] == *value));
            self.expect(is_same, || format!("{row:?} was copied as {}", json!(copy)));
        }
        let claim = || "the copy has an object that the tables lack".into();
        self.expect(self.objects.len() == rows.len(), claim);

        let (rows, mut balances) = (database.query(Statement::read(BALANCES)), BTreeMap::new());
        for row in rows.iter() {
            let own: &mut Vec<_> = balances.entry(row.text(0).unwrap()).or_default();
            own.push(row.int(1).unwrap());
        }
        let claim = || format!("balances went {balances:?}, not {:?}", self.balances);
        self.expect(balances == self.balances, claim);
    }

    fn all(&self, kind: &'a str) -> impl Iterator<Item = &'a Value> {
        let own = self.objects.iter().filter(move |((it, _), _)| *it == kind);
        own.map(|(_, object)| *object)
    }

    fn expect(&self, is_so: bool, detail: impl Fn() -> String) {
        if !is_so {
            self.world.fail(Broken::FeedAstray, detail());
        }
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn number(value: &Value) -> i64 {
    value.as_i64().unwrap()
}
