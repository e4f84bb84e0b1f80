-- An export of D1 cannot be restored if a row takes over 100,000 bytes to write down. So a long
-- reply, or the lines of a long hold, are empty in their own row and kept in parts here.
CREATE TABLE record_parts (
  tenant TEXT NOT NULL,
  id TEXT NOT NULL,
  place INTEGER NOT NULL,
  part TEXT NOT NULL,
  PRIMARY KEY (tenant, id, place),
  FOREIGN KEY (tenant, id) REFERENCES idempotency_records (tenant, id)
    ON DELETE CASCADE DEFERRABLE INITIALLY DEFERRED
);

CREATE TABLE hold_parts (
  tenant TEXT NOT NULL,
  id TEXT NOT NULL,
  place INTEGER NOT NULL,
  part TEXT NOT NULL,
  PRIMARY KEY (tenant, id, place),
  FOREIGN KEY (tenant, id) REFERENCES holds (tenant, id)
    ON DELETE CASCADE DEFERRABLE INITIALLY DEFERRED
);

-- A status that is no number stops a Worker that knows no parts from replaying an empty reply.
INSERT INTO record_parts
WITH RECURSIVE places (place) AS (SELECT 0 UNION ALL SELECT place + 1 FROM places WHERE place < 199)
SELECT tenant, id, place, substr(body, place * 20000 + 1, 20000)
FROM idempotency_records CROSS JOIN places
WHERE length(CAST(body AS BLOB)) + length(body) - length(replace(body, char(39), '')) > 90000
  AND place * 20000 < length(body);
UPDATE idempotency_records SET body = '', status = status || ' in parts'
WHERE (tenant, id) IN (SELECT tenant, id FROM record_parts);

INSERT INTO hold_parts
WITH RECURSIVE places (place) AS (SELECT 0 UNION ALL SELECT place + 1 FROM places WHERE place < 199)
SELECT tenant, id, place, substr(items, place * 20000 + 1, 20000)
FROM holds CROSS JOIN places
WHERE length(CAST(items AS BLOB)) + length(items) - length(replace(items, char(39), '')) > 90000
  AND place * 20000 < length(items);
UPDATE holds SET items = ''
WHERE (tenant, id) IN (SELECT tenant, id FROM hold_parts);
