-- Identifiers compare as bytes. Times are milliseconds since the Unix epoch.

-- One row for each SKU, resource, account and price. A commit that read an older version writes
-- NULL here, which fails it whole.
CREATE TABLE key_versions (
  tenant VARBINARY(64) NOT NULL,
  name VARBINARY(1024) NOT NULL,
  version BIGINT NOT NULL,
  decided_at BIGINT NOT NULL,
  PRIMARY KEY (tenant, name)
);

-- The answer of each write that took effect.
CREATE TABLE idempotency_records (
  tenant VARBINARY(64) NOT NULL,
  id VARBINARY(800) NOT NULL,
  fingerprint VARBINARY(64) NOT NULL,
  status BIGINT NOT NULL,
  body MEDIUMBLOB NOT NULL,
  created_at BIGINT NOT NULL,
  PRIMARY KEY (tenant, id),
  INDEX idempotency_records_by_age (created_at)
);

-- `held` is the sum of the SKU's rows in hold_lines, expired or not.
CREATE TABLE stock (
  tenant VARBINARY(64) NOT NULL,
  sku VARBINARY(800) NOT NULL,
  on_hand BIGINT NOT NULL,
  held BIGINT NOT NULL,
  version BIGINT NOT NULL,
  PRIMARY KEY (tenant, sku)
);

-- The deltas of a SKU sum to its on_hand.
CREATE TABLE movements (
  tenant VARBINARY(64) NOT NULL,
  sku VARBINARY(800) NOT NULL,
  version BIGINT NOT NULL,
  id VARBINARY(64) NOT NULL,
  delta BIGINT NOT NULL,
  reason VARBINARY(64) NOT NULL,
  reference VARBINARY(800),
  hold VARBINARY(64),
  created_at BIGINT NOT NULL,
  PRIMARY KEY (tenant, sku, version, id)
);

-- A row that says 'held' has expired all the same once expires_at has passed.
CREATE TABLE holds (
  tenant VARBINARY(64) NOT NULL,
  id VARBINARY(64) NOT NULL,
  status VARBINARY(64) NOT NULL,
  items MEDIUMBLOB NOT NULL,
  expires_at BIGINT NOT NULL,
  reference VARBINARY(800),
  PRIMARY KEY (tenant, id)
);

-- A line goes when its hold is confirmed or cancelled, or with its SKU's first write after expiry.
CREATE TABLE hold_lines (
  tenant VARBINARY(64) NOT NULL,
  sku VARBINARY(800) NOT NULL,
  expires_at BIGINT NOT NULL,
  hold VARBINARY(64) NOT NULL,
  quantity BIGINT NOT NULL,
  PRIMARY KEY (tenant, sku, expires_at, hold),
  INDEX hold_lines_by_hold (tenant, hold)
);

-- taken_until is ends_at while the status is 'held' or 'confirmed', and held_until is expires_at
-- while it is 'held'. Otherwise they are NULL, which keeps the past out of every write's way.
CREATE TABLE reservations (
  tenant VARBINARY(64) NOT NULL,
  id VARBINARY(64) NOT NULL,
  resource VARBINARY(800) NOT NULL,
  starts_at BIGINT NOT NULL,
  ends_at BIGINT NOT NULL,
  status VARBINARY(64) NOT NULL,
  customer VARBINARY(800) NOT NULL,
  metadata MEDIUMBLOB,
  expires_at BIGINT,
  taken_until BIGINT,
  held_until BIGINT,
  PRIMARY KEY (tenant, id),
  INDEX reservations_taken (tenant, resource, taken_until),
  INDEX reservations_held (tenant, resource, held_until),
  INDEX reservations_by_start (tenant, starts_at, id),
  INDEX reservations_by_resource (tenant, resource, starts_at, id),
  INDEX reservations_by_customer (tenant, customer, starts_at, id)
);

-- Amounts are exact decimals, kept as text.
CREATE TABLE accounts (
  tenant VARBINARY(64) NOT NULL,
  id VARBINARY(800) NOT NULL,
  balance VARBINARY(64) NOT NULL,
  order_count BIGINT NOT NULL,
  PRIMARY KEY (tenant, id)
);

CREATE TABLE holdings (
  tenant VARBINARY(64) NOT NULL,
  account VARBINARY(800) NOT NULL,
  symbol VARBINARY(800) NOT NULL,
  quantity VARBINARY(64) NOT NULL,
  PRIMARY KEY (tenant, account, symbol)
);

CREATE TABLE prices (
  tenant VARBINARY(64) NOT NULL,
  symbol VARBINARY(800) NOT NULL,
  price VARBINARY(64) NOT NULL,
  PRIMARY KEY (tenant, symbol)
);

CREATE TABLE orders (
  tenant VARBINARY(64) NOT NULL,
  account VARBINARY(800) NOT NULL,
  ordinal BIGINT NOT NULL,
  id VARBINARY(64) NOT NULL,
  symbol VARBINARY(800) NOT NULL,
  side VARBINARY(64) NOT NULL,
  quantity VARBINARY(64) NOT NULL,
  price VARBINARY(64) NOT NULL,
  cost VARBINARY(64) NOT NULL,
  created_at BIGINT NOT NULL,
  PRIMARY KEY (tenant, account, ordinal, id)
);

-- A sandbox's tenant is a hash of its token.
CREATE TABLE sandboxes (
  tenant VARBINARY(64) NOT NULL,
  settings MEDIUMBLOB NOT NULL,
  instances BIGINT NOT NULL,
  expires_at BIGINT NOT NULL,
  requests BIGINT NOT NULL,
  PRIMARY KEY (tenant),
  INDEX sandboxes_by_end (expires_at)
);

-- The queues of the sql-lease strategy.
CREATE TABLE IF NOT EXISTS fencepost_locks (
  name VARBINARY(1024) NOT NULL PRIMARY KEY,
  epoch VARBINARY(32) NOT NULL,
  snapshot MEDIUMBLOB NOT NULL,
  journal MEDIUMBLOB NOT NULL,
  expires_at BIGINT NOT NULL
);
