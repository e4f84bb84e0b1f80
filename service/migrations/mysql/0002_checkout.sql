-- Each statement commits by itself, and may be run again after a failure. 0.1.0 goes on writing
-- until the one that renames a column, and nothing writes from there to the next file.

-- A tenant's events are numbered from 1 with no gap. Those up to swept_id are no longer kept.
CREATE TABLE IF NOT EXISTS feeds (
  tenant VARBINARY(64) NOT NULL,
  last_id BIGINT NOT NULL,
  swept_id BIGINT NOT NULL,
  PRIMARY KEY (tenant)
);

-- The bodies that share a last_id join up to a JSON list of the events that end with that one.
CREATE TABLE IF NOT EXISTS events (
  tenant VARBINARY(64) NOT NULL,
  last_id BIGINT NOT NULL,
  place BIGINT NOT NULL,
  body MEDIUMBLOB NOT NULL,
  created_at BIGINT NOT NULL,
  PRIMARY KEY (tenant, last_id, place)
);

-- Lists the holds of a SKU.
CREATE TABLE IF NOT EXISTS hold_skus (
  tenant VARBINARY(64) NOT NULL,
  sku VARBINARY(800) NOT NULL,
  status VARBINARY(64) NOT NULL,
  created_at BIGINT NOT NULL,
  id VARBINARY(64) NOT NULL,
  PRIMARY KEY (tenant, sku, status, created_at, id)
);

-- What moved a balance, other than an order. The two share their ordinals, which order_count counts.
CREATE TABLE IF NOT EXISTS entries (
  tenant VARBINARY(64) NOT NULL,
  account VARBINARY(800) NOT NULL,
  ordinal BIGINT NOT NULL,
  id VARBINARY(64) NOT NULL,
  delta VARBINARY(64) NOT NULL,
  reason VARBINARY(64) NOT NULL,
  reference VARBINARY(800),
  created_at BIGINT,
  PRIMARY KEY (tenant, account, ordinal, id)
);

-- `expired` is the part of `held` that the feed has shown as free.
ALTER TABLE stock
  ADD COLUMN expired BIGINT NOT NULL DEFAULT 0,
  ADD COLUMN deleted BIGINT NOT NULL DEFAULT 0,
  ADD INDEX stock_listed (tenant, deleted, sku);

-- A time of 0 was never stored.
ALTER TABLE holds
  ADD COLUMN version BIGINT NOT NULL DEFAULT 1,
  ADD COLUMN created_at BIGINT NOT NULL DEFAULT 0,
  ADD COLUMN updated_at BIGINT NOT NULL DEFAULT 0,
  ADD INDEX holds_due (tenant, status, expires_at),
  ADD INDEX holds_by_status (tenant, status, created_at, id),
  ADD INDEX holds_by_reference (tenant, reference, status, created_at, id);

-- The longest live reservation bounds how far back a list of a span of time must look. MariaDB
-- cannot index an expression.
ALTER TABLE reservations
  ADD COLUMN taken_for BIGINT AS (taken_until - starts_at) VIRTUAL,
  ADD INDEX reservations_by_length (tenant, taken_for),
  ADD INDEX reservations_due (tenant, held_until);

-- Each write of 0.1.0 names this column, and so is refused from here on: it would confirm an edited
-- hold unguarded, and make no events.
ALTER TABLE key_versions CHANGE COLUMN decided_at migrating BIGINT NOT NULL;

ALTER TABLE hold_lines DROP INDEX hold_lines_by_hold;
ALTER TABLE reservations DROP INDEX reservations_held;

UPDATE stock JOIN (
  SELECT tenant, sku, SUM(quantity) AS units FROM hold_lines
  WHERE expires_at <= TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) DIV 1000
  GROUP BY tenant, sku
) AS lapsed USING (tenant, sku)
SET expired = lapsed.units;

UPDATE holds SET status = 'expired' WHERE status = 'held'
  AND expires_at <= TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) DIV 1000;

UPDATE reservations SET status = 'expired', taken_until = NULL, held_until = NULL
WHERE held_until <= TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) DIV 1000;

DELETE FROM hold_skus;
INSERT INTO hold_skus
SELECT tenant, CAST(line.sku AS BINARY), status, 0, id FROM holds,
  JSON_TABLE(CONVERT(items USING utf8mb4), '$[*]'
    COLUMNS (sku VARCHAR(200) CHARACTER SET utf8mb4 PATH '$.sku')) AS line
ON DUPLICATE KEY UPDATE hold_skus.created_at = 0;

-- An account opened with its balance, less what its orders did.
REPLACE INTO entries
SELECT tenant, account, 0, 'open', CAST(SUM(amount) AS CHAR), 'open', NULL, NULL
FROM (
  SELECT tenant, id AS account, CAST(CONVERT(balance USING ascii) AS DECIMAL(50, 8)) AS amount
  FROM accounts
  UNION ALL
  SELECT tenant, account,
    CASE side WHEN 'buy' THEN 1 ELSE -1 END * CAST(CONVERT(cost USING ascii) AS DECIMAL(50, 8))
  FROM orders
) AS amounts
GROUP BY tenant, account;

-- Each write to an account now reads all of its holdings.
DELETE FROM holdings WHERE quantity = '0';
