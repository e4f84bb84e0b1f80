// A shop's stock, read and written straight in its tables.
import type { Query } from "./databases.ts";
import type { Level } from "./tally.ts";

/** For a rival, which has no route that could do it. */
export async function restockBySql(query: Query, skus: string[], quantity: number): Promise<void> {
  const rows = (rest: string): string => skus.map((sku) => `('main', '${sku}', ${rest})`).join();
  await query(`INSERT INTO stock (tenant, sku, on_hand, held, version)
    VALUES ${rows(`${quantity}, 0, 1`)}`);
  await query(`INSERT INTO movements (tenant, sku, version, id, delta, reason, created_at)
    VALUES ${rows(`1, '', ${quantity}, 'set', 0`)}`);
}

/** Of the SKUs that start with `prefix`. It throws if a ledger or a hold's lines disagree. */
export async function readLevels(query: Query, prefix: string): Promise<Level[]> {
  const sum = (column: string, table: string, filter = "TRUE") =>
    `(SELECT COALESCE(SUM(${column}), 0) FROM ${table}
      WHERE tenant = stock.tenant AND sku = stock.sku AND ${filter})`;
  const rows = await query(`SELECT sku, on_hand, held,
      ${sum("-delta", "movements", "reason IN ('decrease', 'confirm')")} AS sold,
      ${sum("delta", "movements")} AS in_ledger,
      ${sum("quantity", "hold_lines")} AS in_lines
    FROM stock WHERE tenant = 'main' AND ${startingWith(prefix)}`);
  return rows.map((row) => {
    const [sku, onHand, held] = [String(row.sku), Number(row.on_hand), Number(row.held)];
    if (onHand === Number(row.in_ledger) && held === Number(row.in_lines)) {
      return { sku, onHand, sold: Number(row.sold), held };
    }
    throw new Error(
      `${sku} has ${onHand} on hand and ${held} held, ` +
        `but its ledger says ${row.in_ledger} and its holds ${row.in_lines}`,
    );
  });
}

export function startingWith(prefix: string): string {
  return `sku >= '${prefix}' AND sku < '${prefix}~'`;
}
