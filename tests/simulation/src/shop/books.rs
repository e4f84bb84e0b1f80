//! What must be true of the tables, as queries.

use crate::Broken::{self, LostUpdate, Oversold};

/// Selects what each write left behind: its serial number, or else what it did and to what.
pub const MARKS: &str = "SELECT reference FROM holds
    UNION ALL SELECT COALESCE(reference, reason || ' ' || sku) FROM movements WHERE hold IS NULL
    UNION ALL SELECT customer FROM reservations
    UNION ALL SELECT CAST(quantity - 1000 AS TEXT) FROM orders
    UNION ALL SELECT reference FROM entries WHERE ordinal > 0
    UNION ALL SELECT 'edit ' || (value ->> '$[2].id') FROM events, json_each(body)
        WHERE value ->> 0 = 'hold.updated'";

/// Selects the kind, the id and some members of each object that the feed tells of.
pub const OBJECTS: &str = "
    SELECT 'stock', sku, json_object('on_hand', on_hand, 'held', held - expired, 'version', version)
        FROM stock WHERE NOT deleted
    UNION ALL SELECT 'hold', id,
        json_object('status', status, 'version', version, 'lines', json(items)) FROM holds
    UNION ALL SELECT 'reservation', id, json_object('status', status, 'resource', resource,
        'seats', seats) FROM reservations
    UNION ALL SELECT 'account', id, json_object('balance', balance) FROM accounts
    UNION ALL SELECT 'order', id, json_object('cost', cost) FROM orders";

/// Selects each balance that each account has had, in order.
pub const BALANCES: &str = "SELECT account, SUM(delta) OVER (PARTITION BY account ORDER BY ordinal)
    FROM account_ledger ORDER BY account, ordinal";

/// Each promise, with a query for the rows that break it.
pub const INVARIANTS: [(Broken, &str, &str); 12] = [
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
        "each line is of a hold as it stands",
        "SELECT hold, sku, quantity, expires_at FROM hold_lines
         EXCEPT SELECT id, sku, quantity, expires_at FROM carts WHERE status = 'held'",
    ),
    (
        LostUpdate,
        "a hold's last lines are taken from stock if it is confirmed, and once",
        "SELECT id, sku FROM (SELECT id, sku, quantity FROM carts WHERE status = 'confirmed'
         UNION ALL SELECT hold, sku, delta FROM movements WHERE hold IS NOT NULL)
         GROUP BY id, sku HAVING SUM(quantity) != 0",
    ),
    (
        LostUpdate,
        "a hold is listed under the SKUs and the status that it has",
        "SELECT id, sku FROM (SELECT id, sku, status FROM carts
         UNION ALL SELECT id, sku, status FROM hold_skus) GROUP BY id, sku, status HAVING COUNT(*) != 2",
    ),
    (
        LostUpdate,
        "money that only changes hands is conserved",
        "SELECT total FROM (SELECT SUM(balance + 0) AS total FROM accounts WHERE id IN ('bob', 'cy'))
         WHERE total != 20",
    ),
    (
        LostUpdate,
        "the balance is the sum of the entries",
        "SELECT id, balance FROM accounts
         WHERE balance + 0 != (SELECT TOTAL(delta) FROM account_ledger WHERE account = accounts.id)",
    ),
    (
        LostUpdate,
        "the holding follows from the orders",
        "SELECT 1 WHERE (SELECT TOTAL(quantity) FROM holdings)
         != (SELECT TOTAL(units) FROM account_ledger)",
    ),
    (
        Oversold,
        "no more is ever held or sold than there is",
        "SELECT sku, spare, at_us FROM stock_history WHERE spare < 0",
    ),
    (
        Oversold,
        "a deleted SKU has nothing",
        "SELECT sku, on_hand, held FROM stock WHERE deleted AND (on_hand, held) != (0, expired)",
    ),
    (
        Oversold,
        "live reservations never take more than the capacity",
        "SELECT a.id FROM reservations a JOIN reservations b USING (resource)
         WHERE b.starts_at <= a.starts_at AND a.starts_at < b.ends_at
         AND a.status IN ('held', 'confirmed') AND b.status IN ('held', 'confirmed') GROUP BY a.id
         HAVING SUM(b.seats) > COALESCE((SELECT capacity FROM resources WHERE id = a.resource), 1)",
    ),
    (
        Oversold,
        "neither a balance nor a holding is ever negative",
        "SELECT account, ordinal FROM account_ledger it WHERE (SELECT MIN(SUM(delta), SUM(units))
         FROM account_ledger WHERE account = it.account AND ordinal <= it.ordinal) < 0",
    ),
];
