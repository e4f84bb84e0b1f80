-- Finds the longest live reservation, which bounds how far back a list of a span of time must look.
CREATE INDEX reservations_by_length ON reservations (tenant, taken_until - starts_at);
