-- Each write of 0.1.0 names this column, and so is refused from here on: it would confirm an edited
-- hold unguarded, and make no events.
ALTER TABLE key_versions RENAME COLUMN decided_at TO last_decided_at;

-- An export of D1 cannot be restored if a row takes over 100,000 bytes to write down. So a long
-- reply, or the lines of a long hold, are empty in their own row and kept in parts here.
CREATE TABLE record_parts (
  tenant TEXT NOT NULL,
  id TEXT NOT NULL,
  place INTEGER NOT NULL,
  part TEXT NOT NULL,
  PRIMARY KEY (tenant, id, place),
  FOREIGN KEY (tenant, id) REFERENCES idempotency_records (tenant, id)
    ON DELETE CASCADE DEFERRABLE INITIALLY DEFERRED
);

CREATE TABLE hold_parts (
  tenant TEXT NOT NULL,
  id TEXT NOT NULL,
  place INTEGER NOT NULL,
  part TEXT NOT NULL,
  PRIMARY KEY (tenant, id, place),
  FOREIGN KEY (tenant, id) REFERENCES holds (tenant, id)
    ON DELETE CASCADE DEFERRABLE INITIALLY DEFERRED
);

INSERT INTO record_parts
WITH RECURSIVE places (place) AS (SELECT 0 UNION ALL SELECT place + 1 FROM places WHERE place < 199)
SELECT tenant, id, place, substr(body, place * 20000 + 1, 20000)
FROM idempotency_records CROSS JOIN places
WHERE length(CAST(body AS BLOB)) + length(body) - length(replace(body, char(39), '')) > 90000
  AND place * 20000 < length(body);
UPDATE idempotency_records SET body = ''
WHERE (tenant, id) IN (SELECT tenant, id FROM record_parts);

INSERT INTO hold_parts
WITH RECURSIVE places (place) AS (SELECT 0 UNION ALL SELECT place + 1 FROM places WHERE place < 199)
SELECT tenant, id, place, substr(items, place * 20000 + 1, 20000)
FROM holds CROSS JOIN places
WHERE length(CAST(items AS BLOB)) + length(items) - length(replace(items, char(39), '')) > 90000
  AND place * 20000 < length(items);
UPDATE holds SET items = ''
WHERE (tenant, id) IN (SELECT tenant, id FROM hold_parts);

-- The events of a tenant are numbered from 1 with no gap. Those up to swept_id are no longer kept.
CREATE TABLE feeds (
  tenant TEXT NOT NULL,
  last_id INTEGER NOT NULL,
  swept_id INTEGER NOT NULL,
  PRIMARY KEY (tenant)
) WITHOUT ROWID;

-- The bodies that share a last_id join up to a JSON list of the events that end with that one.
CREATE TABLE events (
  tenant TEXT NOT NULL,
  last_id INTEGER NOT NULL,
  place INTEGER NOT NULL,
  created_at INTEGER NOT NULL,
  body TEXT NOT NULL,
  PRIMARY KEY (tenant, last_id, place)
);

-- `expired` is the part of `held` that the feed has shown as free.
ALTER TABLE stock ADD COLUMN expired INTEGER NOT NULL DEFAULT 0;
ALTER TABLE stock ADD COLUMN deleted INTEGER NOT NULL DEFAULT 0;
UPDATE stock SET expired = (
  SELECT COALESCE(SUM(quantity), 0) FROM hold_lines AS line
  WHERE line.tenant = stock.tenant AND line.sku = stock.sku
    AND expires_at <= CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER)
) WHERE held > 0;
CREATE INDEX stock_listed ON stock (tenant, deleted, sku);

-- A time of 0 was never stored.
ALTER TABLE holds ADD COLUMN version INTEGER NOT NULL DEFAULT 1;
ALTER TABLE holds ADD COLUMN created_at INTEGER NOT NULL DEFAULT 0;
ALTER TABLE holds ADD COLUMN updated_at INTEGER NOT NULL DEFAULT 0;
UPDATE holds SET status = 'expired'
WHERE status = 'held' AND expires_at <= (julianday('now') - 2440587.5) * 86400000;
CREATE INDEX holds_due ON holds (tenant, status, expires_at) WHERE status = 'held';
CREATE INDEX holds_by_status ON holds (tenant, status, created_at, id);
CREATE INDEX holds_by_reference ON holds (tenant, reference, status, created_at, id)
  WHERE reference IS NOT NULL;
DROP INDEX hold_lines_by_hold;

-- Lists the holds of a SKU.
CREATE TABLE hold_skus (
  tenant TEXT NOT NULL,
  sku TEXT NOT NULL,
  status TEXT NOT NULL,
  created_at INTEGER NOT NULL,
  id TEXT NOT NULL,
  PRIMARY KEY (tenant, sku, status, created_at, id)
) WITHOUT ROWID;
INSERT OR IGNORE INTO hold_skus
SELECT tenant, json_extract(line.value, '$.sku'), status, 0, holds.id
FROM holds, json_each(COALESCE(NULLIF(items, ''), (
  SELECT group_concat(part, '' ORDER BY place) FROM hold_parts
  WHERE hold_parts.tenant = holds.tenant AND hold_parts.id = holds.id
))) AS line;

UPDATE reservations SET status = 'expired', taken_until = NULL, held_until = NULL
WHERE held_until <= (julianday('now') - 2440587.5) * 86400000;
DROP INDEX reservations_held;
CREATE INDEX reservations_due ON reservations (tenant, held_until) WHERE held_until IS NOT NULL;
-- Finds the longest live reservation, which bounds how far back a list of a span of time must look.
CREATE INDEX reservations_by_length ON reservations (tenant, taken_until - starts_at);

-- What moved a balance, other than an order. The two share their ordinals, which order_count counts.
CREATE TABLE entries (
  tenant TEXT NOT NULL,
  account TEXT NOT NULL,
  ordinal INTEGER NOT NULL,
  id TEXT NOT NULL,
  delta TEXT NOT NULL,
  reason TEXT NOT NULL,
  reference TEXT,
  created_at INTEGER,
  PRIMARY KEY (tenant, account, ordinal, id)
) WITHOUT ROWID;

-- An account opened with its balance, less what its orders did. SQLite has no exact decimals, so the
-- 32 digits of each amount are summed as three integers, of 10, 11 and 11 digits.
INSERT INTO entries
WITH amounts (tenant, account, factor, amount) AS (
  SELECT tenant, id, 1, balance FROM accounts
  UNION ALL
  SELECT tenant, account, iif(side = 'buy', 1, -1), cost FROM orders
), padded (tenant, account, factor, digits) AS (
  SELECT tenant, account, factor,
    substr('000000000000000000000000' || substr(amount, 1, instr(amount || '.', '.') - 1), -24)
    || substr(substr(amount, instr(amount || '.', '.') + 1) || '00000000', 1, 8)
  FROM amounts
), sums (tenant, account, high, middle, low) AS (
  SELECT tenant, account, SUM(factor * substr(digits, 1, 10)), SUM(factor * substr(digits, 11, 11)),
    SUM(factor * substr(digits, 22))
  FROM padded GROUP BY tenant, account
), carried (tenant, account, high, middle, low) AS (
  SELECT tenant, account, high + (middle + low / 100000000000) / 100000000000,
    (middle + low / 100000000000) % 100000000000, low % 100000000000
  FROM sums
), signed (tenant, account, factor, high, middle, low) AS (
  SELECT tenant, account, iif(COALESCE(NULLIF(high, 0), NULLIF(middle, 0), low) < 0, -1, 1),
    high, middle, low
  FROM carried
), borrowed (tenant, account, factor, high, middle, low) AS (
  SELECT tenant, account, factor, factor * high, factor * middle - (factor * low < 0),
    (factor * low + 100000000000) % 100000000000
  FROM signed
)
SELECT tenant, account, 0, 'open',
  printf('%s%d%011d%03d.%08d', iif(factor < 0, '-', ''), high - (middle < 0),
    (middle + 100000000000) % 100000000000, low / 100000000, low % 100000000),
  'open', NULL, NULL
FROM borrowed;

-- Each write to an account now reads all of its holdings.
DELETE FROM holdings WHERE quantity = '0';
