-- One hold, of all its lines or none, as one statement. pgbench.ts sets lines and sku1 to sku5
-- before it. The rows are locked in order of SKU, so two holds cannot deadlock.
\set key random(0, 4611686018427387904)
WITH now AS (
  SELECT (date_part('epoch', now()) * 1000)::bigint AS ms, to_hex(:key::bigint) AS key
), asked AS (
  SELECT ARRAY(
    SELECT DISTINCT :prefix || lpad(number, 4, '0')
    FROM unnest(trim_array(ARRAY[:sku1, :sku2, :sku3, :sku4, :sku5]::text[], 5 - :lines)) AS number
  ) AS skus
), locked AS (
  SELECT ARRAY(
    SELECT sku FROM stock
    WHERE tenant = 'main' AND sku = ANY ((SELECT skus FROM asked)::text[]) AND on_hand - held >= 1
    ORDER BY sku FOR NO KEY UPDATE
  ) AS skus
), taken AS (
  UPDATE stock SET held = held + 1, version = version + 1
  WHERE tenant = 'main' AND sku = ANY ((
    SELECT locked.skus FROM locked, asked WHERE cardinality(locked.skus) = cardinality(asked.skus)
  )::text[])
  RETURNING sku, 1 AS quantity
), hold AS (
  INSERT INTO holds (tenant, id, status, items, expires_at, created_at, updated_at)
  SELECT 'main', to_hex(ms) || key, 'held', items, ms + 86400000, ms, ms
  FROM now, (SELECT json_agg(taken) AS items FROM taken) AS cart WHERE items IS NOT NULL
  RETURNING id, status, items::json AS lines, expires_at, created_at
), hold_line AS (
  INSERT INTO hold_lines (tenant, sku, expires_at, hold, quantity)
  SELECT 'main', sku, expires_at, id, quantity FROM taken, hold
), hold_sku AS (
  INSERT INTO hold_skus SELECT 'main', sku, status, created_at, id FROM taken, hold
), event AS (
  INSERT INTO outbox (body) SELECT row_to_json(hold) FROM hold
)
INSERT INTO idempotency_records (tenant, id, fingerprint, status, body, created_at)
SELECT 'main', key, skus::text, 201, row_to_json(hold), ms FROM hold, now, asked
RETURNING body;
