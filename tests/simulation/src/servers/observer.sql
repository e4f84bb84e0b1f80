-- Every level that a commit has left a SKU at, by the true time. Refusals are checked against it.
CREATE TABLE stock_history (sku TEXT, spare INTEGER, writes INTEGER, at_us INTEGER);

CREATE TRIGGER stock_created AFTER INSERT ON stock BEGIN
  INSERT INTO stock_history VALUES (new.sku, new.on_hand - new.held, new.version, true_time_us());
END;

CREATE TRIGGER stock_changed AFTER UPDATE ON stock BEGIN
  INSERT INTO stock_history
  VALUES (new.sku, new.on_hand - new.held, new.version - old.version, true_time_us());
END;

-- Someone else's rule, which fails the whole commit of a batch that has such a write in it.
CREATE TRIGGER poisoned BEFORE INSERT ON movements WHEN new.reference = 'poison' BEGIN
  SELECT RAISE(ABORT, 'the write is poisoned');
END;

-- The units of each SKU in each hold.
CREATE VIEW carts AS
SELECT holds.id, status, expires_at, value ->> 'sku' AS sku, SUM(value ->> 'quantity') AS quantity
FROM holds, json_each(items) GROUP BY holds.id, sku;

-- All that moved a balance or a holding.
CREATE VIEW account_ledger AS
SELECT account, ordinal, delta + 0 AS delta, 0 AS units FROM entries
UNION ALL
SELECT account, ordinal, IIF(side = 'buy', -cost, cost + 0), IIF(side = 'buy', quantity + 0, -quantity)
FROM orders;
