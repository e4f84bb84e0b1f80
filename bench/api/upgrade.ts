// How long writes pause while a PostgreSQL of release 0.1.0 is migrated.
import { migrate, readMigrations } from "../../scripts/lib/migrations.ts";
import type { Findings, Keep } from "../lib/benchmark.ts";
import { compare, type Figures } from "../lib/rounds.ts";
import { countingTo, openDatabase } from "./databases.ts";

const SIZES = [100_000, 1_000_000];

/** The `n`th row of each table that a migration reads. */
const ROWS = {
  holds: `md5(n::text), 'confirmed', format('[{"sku":"%s","quantity":1}]', n % 1000), n, 'o' || n`,
  movements: "n % 1000, n, md5(n::text), -1, 'confirm', 'o' || n, md5(n::text), n",
  reservations: "md5(n::text), n % 1000, n, n + 1, 'confirmed', 'c' || n, NULL, NULL, n + 1, NULL",
  orders: "n % 1000, n, md5(n::text), 'gold', 'buy', '1', '1', '1', n",
  idempotency_records: "md5(n::text), md5(n::text), 200, repeat('x', 200), n",
};

export async function upgrade(keep: Keep): Promise<Findings> {
  const { url, query } = await openDatabase(keep, "postgres");
  const [released] = readMigrations("postgres");
  const run = async (size: number): Promise<Figures> => {
    await query(`DROP SCHEMA public CASCADE; CREATE SCHEMA public; ${released?.sql}
      CREATE TABLE fencepost_migrations AS SELECT '${released?.name}' AS name`);
    for (const [table, row] of Object.entries(ROWS)) {
      await query(`INSERT INTO ${table} SELECT 'main', ${row} FROM ${countingTo(size)}`);
    }
    await query("VACUUM ANALYZE");
    const start = performance.now();
    await migrate(url);
    return { totalMs: performance.now() - start };
  };
  const subjects = SIZES.map((size) => ({ name: `${size} rows a table`, run: () => run(size) }));
  const table = { title: "Migrating PostgreSQL", rows: await compare(subjects, 1) };
  return { tables: [table], targets: [] };
}
