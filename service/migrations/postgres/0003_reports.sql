-- Each index costs every sale. So each has the reason before the time, and a report that names no
-- reason merges the stretches of all.
CREATE INDEX movements_by_reason ON movements (tenant, reason, created_at, version, id);
CREATE INDEX movements_by_sku ON movements (tenant, sku, reason, created_at, version, id);
CREATE INDEX movements_by_reference ON movements (tenant, reference, reason, created_at, version, id)
  WHERE reference IS NOT NULL;
