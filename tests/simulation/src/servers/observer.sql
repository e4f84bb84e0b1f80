-- Every level that a SKU has had, by the true time. A refusal is checked against it.
CREATE TABLE stock_history (sku TEXT NOT NULL, spare INTEGER NOT NULL, at_us INTEGER NOT NULL);

CREATE TRIGGER stock_created AFTER INSERT ON stock BEGIN
  INSERT INTO stock_history VALUES (new.sku, new.on_hand - new.held, true_time_us());
END;

CREATE TRIGGER stock_changed AFTER UPDATE ON stock BEGIN
  INSERT INTO stock_history VALUES (new.sku, new.on_hand - new.held, true_time_us());
END;
