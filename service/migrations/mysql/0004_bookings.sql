-- Each statement commits by itself, and may be run again after a failure.

-- A resource with no row has one seat and no buffer.
CREATE TABLE IF NOT EXISTS resources (
  tenant VARBINARY(64) NOT NULL,
  id VARBINARY(800) NOT NULL,
  capacity BIGINT NOT NULL,
  buffer_minutes BIGINT NOT NULL,
  PRIMARY KEY (tenant, id)
);

-- The customer of an erased one is empty.
ALTER TABLE reservations
  ADD COLUMN seats BIGINT NOT NULL DEFAULT 1,
  ADD COLUMN created_at BIGINT,
  ADD COLUMN updated_at BIGINT;
ALTER TABLE reservations DROP INDEX reservations_taken;

-- A reservation lasts no longer than the bound that the CASE gives it, so one that ends later than
-- that after a span of time cannot overlap it. The longest cancelled or expired one bounds how far
-- back a list of those must look.
ALTER TABLE reservations
  ADD COLUMN length_bound BIGINT AS (CASE
    WHEN taken_until - starts_at <= 65536 THEN 65536
    WHEN taken_until - starts_at <= 1048576 THEN 1048576
    WHEN taken_until - starts_at <= 16777216 THEN 16777216
    WHEN taken_until - starts_at <= 268435456 THEN 268435456
    WHEN taken_until - starts_at <= 4294967296 THEN 4294967296
    WHEN taken_until - starts_at <= 68719476736 THEN 68719476736
    ELSE 562949953421312
  END) VIRTUAL,
  ADD COLUMN freed_for BIGINT AS (CASE WHEN taken_until IS NULL THEN ends_at - starts_at END) VIRTUAL,
  ADD INDEX reservations_freed (tenant, freed_for),
  ADD INDEX reservations_by_span
    (tenant, resource, length_bound, taken_until, starts_at, seats, held_until),
  ADD INDEX reservations_by_status (tenant, status, starts_at, id);

-- Where the customer and the metadata of a reservation have been copied to: the row of events with
-- this last_id, or else the reply under this idempotency key.
CREATE TABLE IF NOT EXISTS reservation_copies (
  tenant VARBINARY(64) NOT NULL,
  reservation VARBINARY(64) NOT NULL,
  last_id BIGINT NOT NULL,
  record VARBINARY(800) NOT NULL,
  created_at BIGINT NOT NULL,
  PRIMARY KEY (tenant, reservation, last_id, record),
  INDEX reservation_copies_by_age (created_at)
);
REPLACE INTO reservation_copies
SELECT tenant, SUBSTRING_INDEX(SUBSTRING(body, 8), '"', 1), 0, id, created_at
FROM idempotency_records WHERE body LIKE '{"id":"%","status":"%","resource":"%';

-- The erased reservations that may still have copies.
CREATE TABLE IF NOT EXISTS erasures (
  tenant VARBINARY(64) NOT NULL,
  reservation VARBINARY(64) NOT NULL,
  PRIMARY KEY (tenant, reservation)
);
