//! What customers ask of each workload, and what must be true of its tables afterwards.

use fencepost_service::{Command, Id, Time};
use serde_json::{Value, json};

use crate::Broken::{self, LostUpdate, Oversold};
use crate::world::World;

/// Stock comes twice, since it has the most paths.
pub const TRADES: [&Trade; 4] = [&STOCK, &STOCK, &RESERVATIONS, &ORDERS];

pub struct Trade {
    pub opening: fn() -> Vec<Command>,
    /// A write that leaves one row which bears the serial number.
    pub create: fn(&World, usize) -> Command,
    /// A write whose commit the database refuses.
    pub poisoned: Option<fn() -> Command>,
    /// Selects the serial number of each such row.
    pub serials: &'static str,
    /// Something to do with a hold or a reservation.
    pub follow_up: fn(&World, Id) -> Errand,
    /// Each promise, with a query for the rows that break it.
    pub invariants: &'static [(Broken, &'static str, &'static str)],
}

pub enum Errand {
    Write(Command),
    ReadHold,
    ReadStock(Id),
    ReadReservation,
}

static STOCK: Trade = Trade {
    opening: || {
        let set = |sku, quantity| {
            Command::set_stock(parse(json!(sku)), parse(json!({ "quantity": quantity })))
        };
        vec![set("cup", 9), set("tea", 4)]
    },
    create: |world, serial| {
        let (sku, reference) = (*world.pick(&["cup", "tea", "tea"]), serial.to_string());
        let adjust = parse(json!({ "quantity": world.between(1..=3), "reference": reference }));
        let hold = |skus: &[&str]| {
            let lines = Value::from_iter(skus.iter().map(|it| json!({ "sku": it, "quantity": 2 })));
            let hold = json!({ "lines": lines, "ttl_seconds": 1, "reference": reference });
            Command::create_hold(parse(hold))
        };
        match world.between(1..=10) {
            1 => hold(&[sku]),
            2 => hold(&["cup", "tea"]),
            3 | 4 => Command::increase_stock(parse(json!(sku)), adjust),
            _ => Command::decrease_stock(parse(json!(sku)), adjust),
        }
    },
    poisoned: Some(|| {
        let adjust = parse(json!({ "quantity": 1, "reference": "poison" }));
        Command::increase_stock(parse(json!("tea")), adjust)
    }),
    serials: "SELECT CAST(reference AS INTEGER) FROM holds UNION ALL
        SELECT CAST(reference AS INTEGER) FROM movements WHERE hold IS NULL",
    follow_up: |world, id| match world.between(1..=6) {
        1 => Errand::ReadHold,
        2 => Errand::Write(Command::cancel_hold(id)),
        3 | 4 => Errand::ReadStock(parse(json!(world.pick(&["cup", "tea"])))),
        _ => Errand::Write(Command::confirm_hold(id)),
    },
    invariants: &[
        (
            LostUpdate,
            "on_hand is the sum of the movements",
            "SELECT sku, on_hand FROM stock
             WHERE on_hand != (SELECT SUM(delta) FROM movements WHERE sku = stock.sku)",
        ),
        (
            LostUpdate,
            "held is the sum of the lines",
            "SELECT sku, held FROM stock
             WHERE held != (SELECT TOTAL(quantity) FROM hold_lines WHERE sku = stock.sku)",
        ),
        (
            LostUpdate,
            "a hold is taken from stock if it is confirmed, and once",
            "SELECT id, status FROM holds WHERE (SELECT COUNT(*) FROM movements WHERE hold = holds.id)
             != (status = 'confirmed') * json_array_length(items)",
        ),
        (
            Oversold,
            "no more is ever held or sold than there is",
            "SELECT sku, spare, at_us FROM stock_history WHERE spare < 0",
        ),
    ],
};

const ROOMS: [&str; 2] = ["attic", "hall"];

static RESERVATIONS: Trade = Trade {
    opening: Vec::new,
    create: |world, serial| {
        let mut request = any_slot(world);
        request["customer"] = serial.to_string().into();
        request["ttl_seconds"] = json!(world.one_in(2).then_some(1));
        Command::create_reservation(parse(request))
    },
    poisoned: None,
    serials: "SELECT CAST(customer AS INTEGER) FROM reservations",
    follow_up: |world, id| match world.between(1..=6) {
        1 => Errand::ReadReservation,
        2 => Errand::Write(Command::cancel_reservation(id)),
        3 | 4 => Errand::Write(Command::confirm_reservation(id)),
        _ => Errand::Write(Command::move_reservation(id, parse(any_slot(world)))),
    },
    invariants: &[(
        Oversold,
        "live reservations never overlap",
        "SELECT a.id, b.id FROM reservations a JOIN reservations b USING (resource)
         WHERE a.id < b.id AND a.starts_at < b.ends_at AND b.starts_at < a.ends_at
         AND a.status IN ('held', 'confirmed') AND b.status IN ('held', 'confirmed')",
    )],
};

fn any_slot(world: &World) -> Value {
    let at = |hour: u64| Time::from_ms(1_900_000_000_000 + hour as i64 * 3_600_000);
    let (start, hours) = (world.between(0..=5), world.between(1..=2));
    json!({ "resource": world.pick(&ROOMS), "start": at(start), "end": at(start + hours) })
}

/// An order's serial number is in its quantity.
static ORDERS: Trade = Trade {
    opening: || {
        vec![
            Command::create_account(parse(json!({ "id": "ann", "balance": "8000" }))),
            Command::set_price(parse(json!("gold")), parse(json!({ "price": "2" }))),
        ]
    },
    create: |world, serial| {
        let (side, quantity) = (world.pick(&["buy", "buy", "sell"]), 1000 + serial);
        Command::place_order(parse(json!({
            "account": "ann", "symbol": "gold", "side": side, "quantity": quantity.to_string(),
        })))
    },
    poisoned: None,
    serials: "SELECT quantity - 1000 FROM orders",
    follow_up: |_, _| unreachable!("an order has no status"),
    invariants: &[
        (
            LostUpdate,
            "the balance follows from the orders",
            "SELECT balance FROM accounts WHERE balance + 0
             != 8000 - (SELECT TOTAL(IIF(side = 'buy', cost, -cost)) FROM orders)",
        ),
        (
            LostUpdate,
            "the holding follows from the orders",
            "SELECT quantity FROM holdings WHERE quantity + 0
             != (SELECT TOTAL(IIF(side = 'buy', quantity, -quantity)) FROM orders)",
        ),
        (
            Oversold,
            "neither the balance nor the holding is ever negative",
            "SELECT ordinal FROM orders o WHERE (SELECT TOTAL(IIF(side = 'buy', cost, -cost))
             FROM orders WHERE ordinal <= o.ordinal) NOT BETWEEN 0 AND 8000",
        ),
    ],
};

fn parse<T: serde::de::DeserializeOwned>(json: Value) -> T {
    serde_json::from_str(&json.to_string()).unwrap()
}
