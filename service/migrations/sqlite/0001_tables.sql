-- Identifiers compare as bytes. Times are milliseconds since the Unix epoch.

-- One row for each SKU, resource, account and price. A commit that read an older version writes
-- NULL here, which fails it whole.
CREATE TABLE key_versions (
  tenant TEXT NOT NULL,
  name TEXT NOT NULL,
  version INTEGER NOT NULL,
  decided_at INTEGER NOT NULL,
  PRIMARY KEY (tenant, name)
) WITHOUT ROWID;

-- The answer of each write that took effect.
CREATE TABLE idempotency_records (
  tenant TEXT NOT NULL,
  id TEXT NOT NULL,
  fingerprint TEXT NOT NULL,
  status INTEGER NOT NULL,
  body TEXT NOT NULL,
  created_at INTEGER NOT NULL,
  PRIMARY KEY (tenant, id)
) WITHOUT ROWID;
CREATE INDEX idempotency_records_by_age ON idempotency_records (created_at);

-- `held` is the sum of the rows in hold_lines for the SKU, expired or not.
CREATE TABLE stock (
  tenant TEXT NOT NULL,
  sku TEXT NOT NULL,
  on_hand INTEGER NOT NULL,
  held INTEGER NOT NULL,
  version INTEGER NOT NULL,
  PRIMARY KEY (tenant, sku)
) WITHOUT ROWID;

-- The deltas of a SKU sum to its on_hand.
CREATE TABLE movements (
  tenant TEXT NOT NULL,
  sku TEXT NOT NULL,
  version INTEGER NOT NULL,
  id TEXT NOT NULL,
  delta INTEGER NOT NULL,
  reason TEXT NOT NULL,
  reference TEXT,
  hold TEXT,
  created_at INTEGER NOT NULL,
  PRIMARY KEY (tenant, sku, version, id)
) WITHOUT ROWID;

-- A row that says `held` has expired all the same once expires_at has passed.
CREATE TABLE holds (
  tenant TEXT NOT NULL,
  id TEXT NOT NULL,
  status TEXT NOT NULL,
  items TEXT NOT NULL,
  expires_at INTEGER NOT NULL,
  reference TEXT,
  PRIMARY KEY (tenant, id)
) WITHOUT ROWID;

-- A line goes when its hold is confirmed or cancelled, or with the first write to its SKU
-- after expiry.
CREATE TABLE hold_lines (
  tenant TEXT NOT NULL,
  sku TEXT NOT NULL,
  expires_at INTEGER NOT NULL,
  hold TEXT NOT NULL,
  quantity INTEGER NOT NULL,
  PRIMARY KEY (tenant, sku, expires_at, hold)
) WITHOUT ROWID;
CREATE INDEX hold_lines_by_hold ON hold_lines (tenant, hold);

-- taken_until is ends_at while the status is `held` or `confirmed`, and held_until is expires_at
-- while it is `held`. Otherwise they are NULL, which keeps the past out of the way of writes.
CREATE TABLE reservations (
  tenant TEXT NOT NULL,
  id TEXT NOT NULL,
  resource TEXT NOT NULL,
  starts_at INTEGER NOT NULL,
  ends_at INTEGER NOT NULL,
  status TEXT NOT NULL,
  customer TEXT NOT NULL,
  metadata TEXT,
  expires_at INTEGER,
  taken_until INTEGER,
  held_until INTEGER,
  PRIMARY KEY (tenant, id)
) WITHOUT ROWID;
CREATE INDEX reservations_taken ON reservations (tenant, resource, taken_until)
  WHERE taken_until IS NOT NULL;
CREATE INDEX reservations_held ON reservations (tenant, resource, held_until)
  WHERE held_until IS NOT NULL;
CREATE INDEX reservations_by_start ON reservations (tenant, starts_at, id);
CREATE INDEX reservations_by_resource ON reservations (tenant, resource, starts_at, id);
CREATE INDEX reservations_by_customer ON reservations (tenant, customer, starts_at, id);

-- Amounts are exact decimals, kept as text.
CREATE TABLE accounts (
  tenant TEXT NOT NULL,
  id TEXT NOT NULL,
  balance TEXT NOT NULL,
  order_count INTEGER NOT NULL,
  PRIMARY KEY (tenant, id)
) WITHOUT ROWID;

CREATE TABLE holdings (
  tenant TEXT NOT NULL,
  account TEXT NOT NULL,
  symbol TEXT NOT NULL,
  quantity TEXT NOT NULL,
  PRIMARY KEY (tenant, account, symbol)
) WITHOUT ROWID;

CREATE TABLE prices (
  tenant TEXT NOT NULL,
  symbol TEXT NOT NULL,
  price TEXT NOT NULL,
  PRIMARY KEY (tenant, symbol)
) WITHOUT ROWID;

CREATE TABLE orders (
  tenant TEXT NOT NULL,
  account TEXT NOT NULL,
  ordinal INTEGER NOT NULL,
  id TEXT NOT NULL,
  symbol TEXT NOT NULL,
  side TEXT NOT NULL,
  quantity TEXT NOT NULL,
  price TEXT NOT NULL,
  cost TEXT NOT NULL,
  created_at INTEGER NOT NULL,
  PRIMARY KEY (tenant, account, ordinal, id)
) WITHOUT ROWID;

-- The tenant of a sandbox is a hash of its token.
CREATE TABLE sandboxes (
  tenant TEXT NOT NULL,
  settings TEXT NOT NULL,
  instances INTEGER NOT NULL,
  expires_at INTEGER NOT NULL,
  requests INTEGER NOT NULL,
  PRIMARY KEY (tenant)
) WITHOUT ROWID;
CREATE INDEX sandboxes_by_end ON sandboxes (expires_at);

-- The queues of the sql-lease strategy.
CREATE TABLE IF NOT EXISTS fencepost_locks (
  name TEXT NOT NULL PRIMARY KEY,
  epoch TEXT NOT NULL,
  snapshot TEXT NOT NULL,
  journal TEXT NOT NULL,
  expires_at BIGINT NOT NULL
);
