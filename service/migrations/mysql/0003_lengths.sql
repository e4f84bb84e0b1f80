-- Finds the longest live reservation, which bounds how far back a list of a span of time must look.
-- MariaDB cannot index an expression.
ALTER TABLE reservations
  ADD COLUMN taken_for BIGINT AS (taken_until - starts_at) VIRTUAL,
  ADD INDEX reservations_by_length (tenant, taken_for);
