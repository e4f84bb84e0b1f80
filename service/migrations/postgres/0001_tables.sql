-- Identifiers compare as bytes. Times are milliseconds since the Unix epoch.

-- One row for each SKU, resource, account and price. A commit that read an older version writes
-- NULL here, which fails it whole.
CREATE TABLE key_versions (
  tenant TEXT COLLATE "C" NOT NULL,
  name TEXT COLLATE "C" NOT NULL,
  version BIGINT NOT NULL,
  decided_at BIGINT NOT NULL,
  PRIMARY KEY (tenant, name)
);

-- The answer of each write that took effect.
CREATE TABLE idempotency_records (
  tenant TEXT COLLATE "C" NOT NULL,
  id TEXT COLLATE "C" NOT NULL,
  fingerprint TEXT COLLATE "C" NOT NULL,
  status BIGINT NOT NULL,
  body TEXT NOT NULL,
  created_at BIGINT NOT NULL,
  PRIMARY KEY (tenant, id)
);
CREATE INDEX idempotency_records_by_age ON idempotency_records (created_at);

-- `held` is the sum of the SKU's rows in hold_lines, expired or not.
CREATE TABLE stock (
  tenant TEXT COLLATE "C" NOT NULL,
  sku TEXT COLLATE "C" NOT NULL,
  on_hand BIGINT NOT NULL,
  held BIGINT NOT NULL,
  version BIGINT NOT NULL,
  PRIMARY KEY (tenant, sku)
);

-- The deltas of a SKU sum to its on_hand.
CREATE TABLE movements (
  tenant TEXT COLLATE "C" NOT NULL,
  sku TEXT COLLATE "C" NOT NULL,
  version BIGINT NOT NULL,
  id TEXT COLLATE "C" NOT NULL,
  delta BIGINT NOT NULL,
  reason TEXT COLLATE "C" NOT NULL,
  reference TEXT COLLATE "C",
  hold TEXT COLLATE "C",
  created_at BIGINT NOT NULL,
  PRIMARY KEY (tenant, sku, version, id)
);

-- A row that says 'held' has expired all the same once expires_at has passed.
CREATE TABLE holds (
  tenant TEXT COLLATE "C" NOT NULL,
  id TEXT COLLATE "C" NOT NULL,
  status TEXT COLLATE "C" NOT NULL,
  items TEXT NOT NULL,
  expires_at BIGINT NOT NULL,
  reference TEXT COLLATE "C",
  PRIMARY KEY (tenant, id)
);

-- A line goes when its hold is confirmed or cancelled, or with its SKU's first write after expiry.
CREATE TABLE hold_lines (
  tenant TEXT COLLATE "C" NOT NULL,
  sku TEXT COLLATE "C" NOT NULL,
  expires_at BIGINT NOT NULL,
  hold TEXT COLLATE "C" NOT NULL,
  quantity BIGINT NOT NULL,
  PRIMARY KEY (tenant, sku, expires_at, hold)
);
CREATE INDEX hold_lines_by_hold ON hold_lines (tenant, hold);

-- taken_until is ends_at while the status is 'held' or 'confirmed', and held_until is expires_at
-- while it is 'held'. Otherwise they are NULL, which keeps the past out of every write's way.
CREATE TABLE reservations (
  tenant TEXT COLLATE "C" NOT NULL,
  id TEXT COLLATE "C" NOT NULL,
  resource TEXT COLLATE "C" NOT NULL,
  starts_at BIGINT NOT NULL,
  ends_at BIGINT NOT NULL,
  status TEXT COLLATE "C" NOT NULL,
  customer TEXT COLLATE "C" NOT NULL,
  metadata TEXT,
  expires_at BIGINT,
  taken_until BIGINT,
  held_until BIGINT,
  PRIMARY KEY (tenant, id)
);
CREATE INDEX reservations_taken ON reservations (tenant, resource, taken_until)
  WHERE taken_until IS NOT NULL;
CREATE INDEX reservations_held ON reservations (tenant, resource, held_until)
  WHERE held_until IS NOT NULL;
CREATE INDEX reservations_by_start ON reservations (tenant, starts_at, id);
CREATE INDEX reservations_by_resource ON reservations (tenant, resource, starts_at, id);
CREATE INDEX reservations_by_customer ON reservations (tenant, customer, starts_at, id);

-- Amounts are exact decimals, kept as text.
CREATE TABLE accounts (
  tenant TEXT COLLATE "C" NOT NULL,
  id TEXT COLLATE "C" NOT NULL,
  balance TEXT COLLATE "C" NOT NULL,
  order_count BIGINT NOT NULL,
  PRIMARY KEY (tenant, id)
);

CREATE TABLE holdings (
  tenant TEXT COLLATE "C" NOT NULL,
  account TEXT COLLATE "C" NOT NULL,
  symbol TEXT COLLATE "C" NOT NULL,
  quantity TEXT COLLATE "C" NOT NULL,
  PRIMARY KEY (tenant, account, symbol)
);

CREATE TABLE prices (
  tenant TEXT COLLATE "C" NOT NULL,
  symbol TEXT COLLATE "C" NOT NULL,
  price TEXT COLLATE "C" NOT NULL,
  PRIMARY KEY (tenant, symbol)
);

CREATE TABLE orders (
  tenant TEXT COLLATE "C" NOT NULL,
  account TEXT COLLATE "C" NOT NULL,
  ordinal BIGINT NOT NULL,
  id TEXT COLLATE "C" NOT NULL,
  symbol TEXT COLLATE "C" NOT NULL,
  side TEXT COLLATE "C" NOT NULL,
  quantity TEXT COLLATE "C" NOT NULL,
  price TEXT COLLATE "C" NOT NULL,
  cost TEXT COLLATE "C" NOT NULL,
  created_at BIGINT NOT NULL,
  PRIMARY KEY (tenant, account, ordinal, id)
);

-- A sandbox's tenant is a hash of its token.
CREATE TABLE sandboxes (
  tenant TEXT COLLATE "C" NOT NULL,
  settings TEXT NOT NULL,
  instances BIGINT NOT NULL,
  expires_at BIGINT NOT NULL,
  requests BIGINT NOT NULL,
  PRIMARY KEY (tenant)
);
CREATE INDEX sandboxes_by_end ON sandboxes (expires_at);

-- The queues of the sql-lease strategy.
CREATE TABLE IF NOT EXISTS fencepost_locks (
  name TEXT COLLATE "C" NOT NULL PRIMARY KEY,
  epoch TEXT NOT NULL,
  snapshot TEXT NOT NULL,
  journal TEXT NOT NULL,
  expires_at BIGINT NOT NULL
);
