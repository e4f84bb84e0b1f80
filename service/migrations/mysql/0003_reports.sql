-- Each index costs every sale. So each has the reason before the time, and a report that names no
-- reason merges the stretches of all.
ALTER TABLE movements
  ADD INDEX movements_by_reason (tenant, reason, created_at, version, id),
  ADD INDEX movements_by_sku (tenant, sku, reason, created_at, version, id),
  ADD INDEX movements_by_reference (tenant, reference, reason, created_at, version, id);
