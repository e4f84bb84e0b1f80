-- Each write of 0.1.0 names this column, and so is refused from here on: it would confirm an edited
-- hold unguarded, and make no events. This comes first, since its commits lock this table first.
ALTER TABLE key_versions RENAME COLUMN decided_at TO last_decided_at;

-- A tenant's events are numbered from 1 with no gap. Those up to swept_id are no longer kept.
CREATE TABLE feeds (
  tenant TEXT COLLATE "C" NOT NULL,
  last_id BIGINT NOT NULL,
  swept_id BIGINT NOT NULL,
  PRIMARY KEY (tenant)
);

-- The bodies that share a last_id join up to a JSON list of the events that end with that one.
CREATE TABLE events (
  tenant TEXT COLLATE "C" NOT NULL,
  last_id BIGINT NOT NULL,
  place BIGINT NOT NULL,
  body TEXT NOT NULL,
  created_at BIGINT NOT NULL,
  PRIMARY KEY (tenant, last_id, place)
);
-- Compressing it would cost a commit more than writing it does.
ALTER TABLE events ALTER COLUMN body SET STORAGE EXTERNAL;

-- `expired` is the part of `held` that the feed has shown as free.
ALTER TABLE stock
  ADD COLUMN expired BIGINT NOT NULL DEFAULT 0,
  ADD COLUMN deleted BIGINT NOT NULL DEFAULT 0;
UPDATE stock SET expired = lapsed.units
FROM (
  SELECT tenant, sku, SUM(quantity) AS units FROM hold_lines
  WHERE expires_at <= EXTRACT(EPOCH FROM now()) * 1000 GROUP BY tenant, sku
) AS lapsed
WHERE stock.tenant = lapsed.tenant AND stock.sku = lapsed.sku;
CREATE INDEX stock_listed ON stock (tenant, deleted, sku);

-- A time of 0 was never stored.
ALTER TABLE holds
  ADD COLUMN version BIGINT NOT NULL DEFAULT 1,
  ADD COLUMN created_at BIGINT NOT NULL DEFAULT 0,
  ADD COLUMN updated_at BIGINT NOT NULL DEFAULT 0;
UPDATE holds SET status = 'expired'
WHERE status = 'held' AND expires_at <= CAST(EXTRACT(EPOCH FROM now()) * 1000 AS BIGINT);
CREATE INDEX holds_due ON holds (tenant, expires_at) WHERE status = 'held';
CREATE INDEX holds_by_status ON holds (tenant, status, created_at, id);
CREATE INDEX holds_by_reference ON holds (tenant, reference, status, created_at, id)
  WHERE reference IS NOT NULL;
DROP INDEX hold_lines_by_hold;

-- Lists the holds of a SKU. Its key is added once it is filled, which is faster.
CREATE TABLE hold_skus (
  tenant TEXT COLLATE "C" NOT NULL,
  sku TEXT COLLATE "C" NOT NULL,
  status TEXT COLLATE "C" NOT NULL,
  created_at BIGINT NOT NULL,
  id TEXT COLLATE "C" NOT NULL
);
INSERT INTO hold_skus
SELECT tenant, sku, status, 0, id FROM holds,
  LATERAL (SELECT DISTINCT line ->> 'sku' AS sku FROM json_array_elements(CAST(items AS json)) AS line) AS skus;
ALTER TABLE hold_skus ADD PRIMARY KEY (tenant, sku, status, created_at, id);

UPDATE reservations SET status = 'expired', taken_until = NULL, held_until = NULL
WHERE held_until <= CAST(EXTRACT(EPOCH FROM now()) * 1000 AS BIGINT);
DROP INDEX reservations_held;
CREATE INDEX reservations_due ON reservations (tenant, held_until) WHERE held_until IS NOT NULL;
-- Finds the longest live reservation, which bounds how far back a list of a span of time must look.
CREATE INDEX reservations_by_length ON reservations (tenant, (taken_until - starts_at));

-- What moved a balance, other than an order. The two share their ordinals, which order_count counts.
CREATE TABLE entries (
  tenant TEXT COLLATE "C" NOT NULL,
  account TEXT COLLATE "C" NOT NULL,
  ordinal BIGINT NOT NULL,
  id TEXT COLLATE "C" NOT NULL,
  delta TEXT COLLATE "C" NOT NULL,
  reason TEXT COLLATE "C" NOT NULL,
  reference TEXT COLLATE "C",
  created_at BIGINT,
  PRIMARY KEY (tenant, account, ordinal, id)
);
-- An account opened with its balance, less what its orders did.
INSERT INTO entries
SELECT tenant, account, 0, 'open', CAST(SUM(amount) AS TEXT), 'open', NULL, NULL
FROM (
  SELECT tenant, id AS account, CAST(balance AS NUMERIC) AS amount FROM accounts
  UNION ALL
  SELECT tenant, account, CASE side WHEN 'buy' THEN 1 ELSE -1 END * CAST(cost AS NUMERIC) FROM orders
) AS amounts
GROUP BY tenant, account;

-- Each write to an account now reads all of its holdings.
DELETE FROM holdings WHERE quantity = '0';
