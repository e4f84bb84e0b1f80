// The smallest Worker that writes what ours does, on the same tables: each request is one batch. It
// checks no token and no input, and lets no hold expire. `changes()` counts the rows of the statement
// before, so nothing follows an UPDATE that was refused.
const SELL = `UPDATE stock SET on_hand = on_hand - ?2, version = version + 1
  WHERE tenant = 'main' AND sku = ?1 AND on_hand - held >= ?2`;
const MOVEMENT = `INSERT INTO movements (tenant, sku, version, id, delta, reason, created_at)
  SELECT tenant, sku, version, ?3, -?2, 'decrease', ?4 FROM stock
  WHERE tenant = 'main' AND sku = ?1 AND changes() > 0`;
const RECORD_SALE = `INSERT INTO idempotency_records
  SELECT tenant, ?1, ?2, 200, json_object('sku', sku, 'on_hand', on_hand, 'held', held,
    'available', on_hand - held, 'version', version), ?3
  FROM stock WHERE tenant = 'main' AND sku = ?4 AND changes() > 0 RETURNING status, body`;

// The count does not depend on the row, so it is taken once, before any line is held.
const HOLD = `UPDATE stock SET held = held + (?1 ->> ('$."' || sku || '"')), version = version + 1
  WHERE tenant = 'main' AND sku IN (SELECT key FROM json_each(?1)) AND ?2 = (
    SELECT COUNT(*) FROM json_each(?1) AS asked CROSS JOIN stock AS level
    WHERE level.tenant = 'main' AND level.sku = asked.key
      AND level.on_hand - level.held >= asked.value)`;
const HOLD_LINES = `INSERT INTO hold_lines
  SELECT 'main', key, ?3, ?2, value FROM json_each(?1) WHERE changes() > 0`;
const HOLD_SKUS = `INSERT INTO hold_skus
  SELECT 'main', key, 'held', ?3, ?2 FROM json_each(?1) WHERE changes() > 0`;
const HOLD_ROW = `INSERT INTO holds
  SELECT 'main', ?2, 'held', ?1, ?3, NULL, 1, ?4, ?4 WHERE changes() > 0`;
const RECORD_HOLD = `INSERT INTO idempotency_records
  SELECT 'main', ?1, ?2, 201, ?4, ?3 WHERE changes() > 0 RETURNING status, body`;

const EVENT = `INSERT INTO outbox (body)
  SELECT body FROM idempotency_records WHERE tenant = 'main' AND id = ?1 AND changes() > 0`;
const REPLAY = `SELECT status, body FROM idempotency_records
  WHERE tenant = 'main' AND id = ?1 AND fingerprint = ?2`;

interface Asked {
  quantity?: number;
  lines?: { sku: string; quantity: number }[];
  ttl_seconds?: number;
}

interface Answer {
  status: number;
  body: string;
}

export default {
  async fetch(request, { DB }) {
    const sql = (text: string, ...values: unknown[]) => DB.prepare(text).bind(...values);
    const [sku = "", text] = [request.url.split("/")[5], await request.text()];
    const { quantity, lines, ttl_seconds = 0 }: Asked = JSON.parse(text);
    const [key, fingerprint, now] = [
      request.headers.get("idempotency-key"),
      sku + text,
      Date.now(),
    ];
    const id = now.toString(16) + crypto.randomUUID().slice(-24);
    let statements;
    if (lines) {
      const asked = JSON.stringify(Object.fromEntries(lines.map((one) => [one.sku, one.quantity])));
      const end = now + ttl_seconds * 1000;
      const body = JSON.stringify({ id, status: "held", lines, expires_at: new Date(end) });
      statements = [
        sql(HOLD, asked, lines.length),
        sql(HOLD_LINES, asked, id, end),
        sql(HOLD_SKUS, asked, id, now),
        sql(HOLD_ROW, JSON.stringify(lines), id, end, now),
        sql(RECORD_HOLD, key, fingerprint, now, body),
      ];
    } else {
      statements = [
        sql(SELL, sku, quantity),
        sql(MOVEMENT, sku, quantity, id, now),
        sql(RECORD_SALE, key, fingerprint, now, sku),
      ];
    }
    // A key that was used before fails the batch whole.
    const answer = await DB.batch<Answer>([...statements, sql(EVENT, key)]).then(
      (results) => results.at(-2)?.results[0],
      () => sql(REPLAY, key, fingerprint).first<Answer>(),
    );
    // The load generator knows a reply by it.
    const headers = { "x-request-id": request.headers.get("x-request-id") ?? "" };
    return new Response(answer?.body, { status: answer?.status ?? 409, headers });
  },
} satisfies ExportedHandler<{ DB: D1Database }>;
