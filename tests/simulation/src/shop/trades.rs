//! What customers ask for.

use fencepost_service::{Command, Id, Time};
use serde_json::{Value, json};

use super::history::{History, Known};
use crate::Trade;
use crate::world::World;

const ROOMS: [&str; 2] = ["attic", HALL];
/// The one room that is declared, and its capacity.
pub const HALL: &str = "hall";
pub const HALL_SEATS: i64 = 3;
/// The one SKU that is deleted and made again.
const POT: &str = "pot";

#[derive(Clone)]
pub struct Write {
    pub command: Command,
    /// What it leaves in the database each time that it takes effect: see `books::MARKS`.
    pub marks: Vec<String>,
}

pub enum Errand {
    Write(Write),
    ReadHold,
    ReadStock(Id),
    ReadReservation,
}

pub fn opening() -> Command {
    let set = |sku, units| Command::set_stock(id(sku), parse(json!({ "quantity": units })));
    let open =
        |id, balance| Command::create_account(parse(json!({ "id": id, "balance": balance })));
    Command::transaction(vec![
        set("cup", 9),
        set(POT, 3),
        set("tea", 4),
        Command::set_resource(id(HALL), parse(json!({ "capacity": HALL_SEATS }))),
        open("ann", "8000"),
        open("bob", "10"),
        open("cy", "10"),
        Command::set_price(id("gold"), parse(json!({ "price": "2" }))),
    ])
}

/// A write whose commit the database refuses.
pub fn poisoned() -> Command {
    let adjust = parse(json!({ "quantity": 1, "reference": "poison" }));
    Command::increase_stock(id("tea"), adjust)
}

/// Makes writes up.
#[derive(Clone, Copy)]
pub struct Wishes<'a> {
    pub world: &'a World,
    pub history: &'a History,
}

impl Wishes<'_> {
    /// A write that names no hold and no reservation.
    pub fn fresh(self) -> Write {
        use Trade::*;
        match (self.trade(), self.world.between(1..=10)) {
            (Sales, 1..=2) | (Carts, 1..=5) | (Checkout, 1..=3) => self.hold(),
            (Carts, 6) => self.delete(),
            (Carts, 7) => self.set(),
            (Carts, 8) => transaction([self.delete(), self.set(), self.adjust()]),
            (Sales | Carts, _) => self.adjust(),
            (Rooms, _) => self.book(),
            (Money, 1..=4) => self.order(),
            (Money, 5..=6) => self.pay("ann", self.world.one_in(2), 1500),
            (Money, _) => self.transfer(),
            (Checkout, _) => {
                self.shuffled([self.adjust(), self.book(), self.transfer(), self.order()])
            }
        }
    }

    pub fn follow_up(self, known: &Known) -> Errand {
        use Trade::*;
        let write = match (known.clone(), self.trade(), self.world.between(1..=12)) {
            (Known::Hold(_), _, 1) => return Errand::ReadHold,
            (Known::Hold(_), _, 2..=4) => return Errand::ReadStock(id(self.sku())),
            (Known::Hold(hold), _, 5) => Command::cancel_hold(hold).into(),
            (Known::Hold(hold), Carts | Checkout, 6..=8) => self.edit(&hold),
            (Known::Hold(hold), Carts, 9) => self.shuffled([self.edit(&hold), self.adjust()]),
            (Known::Hold(hold), Checkout, 9) => {
                transaction([self.edit(&hold), self.confirm(&hold), self.transfer()])
            }
            (Known::Hold(hold), Checkout, _) => {
                self.shuffled([self.confirm(&hold), self.book(), self.transfer()])
            }
            (Known::Hold(hold), ..) => self.confirm(&hold),
            (Known::Reservation(_), _, 1..=2) => return Errand::ReadReservation,
            (Known::Reservation(it), _, 3) => Command::cancel_reservation(it).into(),
            (Known::Reservation(it), _, 4) => {
                self.shuffled([Command::cancel_reservation(it).into(), self.book()])
            }
            (Known::Reservation(it), _, 5..=8) => Command::confirm_reservation(it).into(),
            (Known::Reservation(it), _, 9) => {
                let seats = json!({ "seats": self.world.between(1..=3) });
                Command::update_reservation(it, parse(seats)).into()
            }
            (Known::Reservation(it), ..) => {
                Command::move_reservation(it, parse(self.slot())).into()
            }
        };
        Errand::Write(write)
    }

    /// New lines, a new time, or both.
    pub fn edit(self, hold: &Id) -> Write {
        let (world, mut request) = (self.world, json!({}));
        if world.one_in(2) {
            request["ttl_seconds"] = 1.into();
        }
        if request["ttl_seconds"].is_null() || world.one_in(2) {
            request["lines"] = self.lines();
        }
        if world.one_in(5) {
            request["if_version"] = world.between(1..=2).into();
        }
        let command = Command::update_hold(hold.clone(), parse(request));
        marked(command, format!("edit {hold}"))
    }

    pub fn confirm(self, hold: &Id) -> Write {
        let if_available = self.trade() != Trade::Sales && self.world.one_in(2);
        if if_available {
            self.history.allow_late_confirm(hold);
        }
        let request = parse(json!({ "if_available": if_available }));
        Command::confirm_hold(hold.clone(), request).into()
    }

    fn trade(self) -> Trade {
        self.world.scenario.trade
    }

    fn sku(self) -> &'static str {
        match self.trade() {
            Trade::Carts => self.world.pick::<&str>(&["cup", POT, "tea"]),
            _ => self.world.pick::<&str>(&["cup", "tea", "tea"]),
        }
    }

    /// In any order, and now and then with a SKU twice.
    fn lines(self) -> Value {
        let line = |_| json!({ "sku": self.sku(), "quantity": self.world.between(1..=2) });
        (0..self.world.between(1..=2)).map(line).collect()
    }

    fn hold(self) -> Write {
        let mark = self.history.next_serial().to_string();
        let request = json!({ "lines": self.lines(), "ttl_seconds": 1, "reference": mark });
        marked(Command::create_hold(parse(request)), mark)
    }

    fn adjust(self) -> Write {
        let (sku, mark) = (id(self.sku()), self.history.next_serial().to_string());
        let request = parse(json!({ "quantity": self.world.between(1..=3), "reference": mark }));
        match self.world.one_in(4) {
            true => marked(Command::increase_stock(sku, request), mark),
            false => marked(Command::decrease_stock(sku, request), mark),
        }
    }

    fn set(self) -> Write {
        let mark = self.history.next_serial().to_string();
        let request = json!({ "quantity": self.world.between(1..=4), "reference": mark });
        marked(Command::set_stock(id(POT), parse(request)), mark)
    }

    fn delete(self) -> Write {
        marked(Command::delete_stock(id(POT)), format!("delete {POT}"))
    }

    fn slot(self) -> Value {
        let at = |hour: u64| Time::from_ms(1_900_000_000_000 + hour as i64 * 3_600_000);
        let (start, hours) = (self.world.between(0..=5), self.world.between(1..=2));
        json!({ "resource": self.world.pick(&ROOMS), "start": at(start), "end": at(start + hours) })
    }

    fn book(self) -> Write {
        let (mut request, mark) = (self.slot(), self.history.next_serial().to_string());
        request["customer"] = json!(mark);
        if request["resource"] == HALL {
            request["seats"] = self.world.between(1..=2).into();
        } else if self.world.one_in(2) {
            (request["resource"], request["any_of"]) = (Value::Null, json!(ROOMS));
        }
        request["ttl_seconds"] = json!(self.world.one_in(2).then_some(1));
        marked(Command::create_reservation(parse(request)), mark)
    }

    /// Its serial number is in its quantity.
    fn order(self) -> Write {
        let (side, serial) = (
            self.world.pick(&["buy", "buy", "sell"]),
            self.history.next_serial(),
        );
        let request = json!({
            "account": "ann", "symbol": "gold", "side": side, "quantity": (1000 + serial).to_string(),
        });
        marked(Command::place_order(parse(request)), serial.to_string())
    }

    fn pay(self, account: &str, is_deposit: bool, amount: u64) -> Write {
        let mark = self.history.next_serial().to_string();
        let request = parse(json!({ "amount": amount.to_string(), "reference": mark }));
        match is_deposit {
            true => marked(Command::deposit(id(account), request), mark),
            false => marked(Command::withdraw(id(account), request), mark),
        }
    }

    /// In either direction. Nothing else moves the money of these two.
    fn transfer(self) -> Write {
        let (is_to_bob, amount) = (self.world.one_in(2), self.world.between(1..=9));
        self.shuffled([
            self.pay("bob", is_to_bob, amount),
            self.pay("cy", !is_to_bob, amount),
        ])
    }

    /// A transaction of `steps`, which others take in another order.
    fn shuffled<const N: usize>(self, mut steps: [Write; N]) -> Write {
        for at in 1..N {
            steps.swap(at, self.world.between(0..=at as u64) as usize);
        }
        transaction(steps)
    }
}

impl From<Command> for Write {
    fn from(command: Command) -> Self {
        let marks = Vec::new();
        Self { command, marks }
    }
}

fn marked(command: Command, mark: String) -> Write {
    let marks = vec![mark];
    Write { command, marks }
}

fn transaction(steps: impl IntoIterator<Item = Write>) -> Write {
    let steps = steps.into_iter().map(|step| (step.command, step.marks));
    let (commands, marks): (_, Vec<_>) = steps.unzip();
    Write {
        command: Command::transaction(commands),
        marks: marks.concat(),
    }
}

fn id(text: &str) -> Id {
    parse(json!(text))
}

pub fn parse<T: serde::de::DeserializeOwned>(json: Value) -> T {
    serde_json::from_str(&json.to_string()).unwrap()
}
