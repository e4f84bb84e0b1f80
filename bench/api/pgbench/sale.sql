-- One sale, as one statement. pgbench.ts sets sku1, the SKU's number, before it.
\set key random(0, 4611686018427387904)
WITH now AS (
  SELECT (date_part('epoch', now()) * 1000)::bigint AS ms, to_hex(:key::bigint) AS key
), sold AS (
  UPDATE stock SET on_hand = on_hand - 1, version = version + 1
  WHERE tenant = 'main' AND sku = :prefix || lpad(:sku1, 4, '0') AND on_hand - held >= 1
  RETURNING sku, on_hand, held, on_hand - held AS available, version
), movement AS (
  INSERT INTO movements (tenant, sku, version, id, delta, reason, created_at)
  SELECT 'main', sku, version, to_hex(ms) || key, -1, 'decrease', ms FROM sold, now
), event AS (
  INSERT INTO outbox (body) SELECT row_to_json(sold) FROM sold
)
INSERT INTO idempotency_records (tenant, id, fingerprint, status, body, created_at)
SELECT 'main', key, sku, 200, row_to_json(sold), ms FROM sold, now
RETURNING body;
