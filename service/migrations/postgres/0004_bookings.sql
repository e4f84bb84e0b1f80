-- A resource with no row has one seat and no buffer.
CREATE TABLE resources (
  tenant TEXT COLLATE "C" NOT NULL,
  id TEXT COLLATE "C" NOT NULL,
  capacity BIGINT NOT NULL,
  buffer_minutes BIGINT NOT NULL,
  PRIMARY KEY (tenant, id)
);

-- The customer of an erased one is empty.
ALTER TABLE reservations
  ADD COLUMN seats BIGINT NOT NULL DEFAULT 1,
  ADD COLUMN created_at BIGINT,
  ADD COLUMN updated_at BIGINT;
DROP INDEX reservations_taken;

-- A reservation lasts no longer than the bound that the CASE gives it, so one that ends later than
-- that after a span of time cannot overlap it.
-- POSIX sorts as C does. A query that names it can use no other index, whatever the statistics say.
CREATE INDEX reservations_by_span ON reservations (
  tenant COLLATE "POSIX", resource,
  (CASE
    WHEN taken_until - starts_at <= 65536 THEN 65536
    WHEN taken_until - starts_at <= 1048576 THEN 1048576
    WHEN taken_until - starts_at <= 16777216 THEN 16777216
    WHEN taken_until - starts_at <= 268435456 THEN 268435456
    WHEN taken_until - starts_at <= 4294967296 THEN 4294967296
    WHEN taken_until - starts_at <= 68719476736 THEN 68719476736
    ELSE 562949953421312
  END),
  taken_until, starts_at, seats, held_until, id
) WHERE taken_until IS NOT NULL;
CREATE INDEX reservations_by_status ON reservations (tenant, status, starts_at, id);

-- The longest cancelled or expired reservation bounds how far back a list of those must look.
CREATE INDEX reservations_freed ON reservations
  (tenant, (CASE WHEN taken_until IS NULL THEN ends_at - starts_at END))
  WHERE CASE WHEN taken_until IS NULL THEN ends_at - starts_at END > 0;

-- Where the customer and the metadata of a reservation have been copied to: the row of events with
-- this last_id, or else the reply under this idempotency key.
CREATE TABLE reservation_copies (
  tenant TEXT COLLATE "C" NOT NULL,
  reservation TEXT COLLATE "C" NOT NULL,
  last_id BIGINT NOT NULL,
  record TEXT COLLATE "C" NOT NULL,
  created_at BIGINT NOT NULL,
  PRIMARY KEY (tenant, reservation, last_id, record)
);
INSERT INTO reservation_copies
SELECT tenant, split_part(body, '"', 4), 0, id, created_at
FROM idempotency_records WHERE body LIKE '{"id":"%","status":"%","resource":"%';
CREATE INDEX reservation_copies_by_age ON reservation_copies (created_at);

-- The erased reservations that may still have copies.
CREATE TABLE erasures (
  tenant TEXT COLLATE "C" NOT NULL,
  reservation TEXT COLLATE "C" NOT NULL,
  PRIMARY KEY (tenant, reservation)
);
