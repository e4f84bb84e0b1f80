-- A resource with no row has one seat and no buffer.
CREATE TABLE resources (
  tenant TEXT NOT NULL,
  id TEXT NOT NULL,
  capacity INTEGER NOT NULL,
  buffer_minutes INTEGER NOT NULL,
  PRIMARY KEY (tenant, id)
) WITHOUT ROWID;

-- The customer of an erased one is empty.
ALTER TABLE reservations ADD COLUMN seats INTEGER NOT NULL DEFAULT 1;
ALTER TABLE reservations ADD COLUMN created_at INTEGER;
ALTER TABLE reservations ADD COLUMN updated_at INTEGER;
DROP INDEX reservations_taken;

-- A reservation lasts no longer than the bound that the CASE gives it, so one that ends later than
-- that after a span of time cannot overlap it.
CREATE INDEX reservations_by_span ON reservations (
  tenant, resource,
  (CASE
    WHEN taken_until - starts_at <= 65536 THEN 65536
    WHEN taken_until - starts_at <= 1048576 THEN 1048576
    WHEN taken_until - starts_at <= 16777216 THEN 16777216
    WHEN taken_until - starts_at <= 268435456 THEN 268435456
    WHEN taken_until - starts_at <= 4294967296 THEN 4294967296
    WHEN taken_until - starts_at <= 68719476736 THEN 68719476736
    ELSE 562949953421312
  END),
  taken_until, starts_at, seats, held_until
) WHERE taken_until IS NOT NULL;
CREATE INDEX reservations_by_status ON reservations (tenant, status, starts_at, id);

-- The longest cancelled or expired reservation bounds how far back a list of those must look.
CREATE INDEX reservations_freed ON reservations
  (tenant, (CASE WHEN taken_until IS NULL THEN ends_at - starts_at END))
  WHERE CASE WHEN taken_until IS NULL THEN ends_at - starts_at END > 0;

-- Where the customer and the metadata of a reservation have been copied to: the row of events with
-- this last_id, or else the reply under this idempotency key.
CREATE TABLE reservation_copies (
  tenant TEXT NOT NULL,
  reservation TEXT NOT NULL,
  last_id INTEGER NOT NULL,
  record TEXT NOT NULL,
  created_at INTEGER NOT NULL,
  PRIMARY KEY (tenant, reservation, last_id, record)
) WITHOUT ROWID;
INSERT INTO reservation_copies
SELECT tenant, substr(body, 8, instr(substr(body, 8), '"') - 1), 0, id, created_at
FROM idempotency_records WHERE body LIKE '{"id":"%","status":"%","resource":"%';
CREATE INDEX reservation_copies_by_age ON reservation_copies (created_at);

-- The erased reservations that may still have copies.
CREATE TABLE erasures (
  tenant TEXT NOT NULL,
  reservation TEXT NOT NULL,
  PRIMARY KEY (tenant, reservation)
) WITHOUT ROWID;
