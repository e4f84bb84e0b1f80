// The database servers behind a shop. Each syncs a commit to disk before it answers.
import { chmodSync, mkdtempSync } from "node:fs";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";

import { connectToMysql, connectToPostgres } from "../../scripts/lib/connections.ts";
import { migrate } from "../../scripts/lib/migrations.ts";
import { Server } from "../../tests/support/index.ts";
import type { Keep } from "../lib/benchmark.ts";

export const DATABASE_NAMES = { d1: "D1", postgres: "PostgreSQL", mysql: "MySQL" };

export type DatabaseKind = keyof typeof DATABASE_NAMES;

/** Runs a statement straight on a database, and gives its rows. */
export type Query = (sql: string) => Promise<Record<string, unknown>[]>;

export interface Database {
  kind: Exclude<DatabaseKind, "d1">;
  url: string;
  query: Query;
}

/** A new, migrated server. `query` leaves all of its connections to the Worker between calls. */
export async function openDatabase(
  keep: Keep,
  kind: Database["kind"],
  maxConnections?: number,
): Promise<Database> {
  const parent = mkdtempSync(join(tmpdir(), `fencepost-${kind}-data.`));
  keep({ stop: () => rm(parent, { recursive: true }) });
  // Under root, PostgreSQL runs as another user.
  chmodSync(parent, 0o711);
  const env = { FENCEPOST_MAX_CONNECTIONS: `${maxConnections ?? ""}` };
  const { url } = keep(await Server.start(kind, { directory: join(parent, "data"), env }));
  await migrate(url);
  const query: Query = async (sql) => {
    const connection = await (kind === "mysql" ? connectToMysql : connectToPostgres)(url);
    return connection.query(sql).finally(connection.end);
  };
  return { kind, url, query };
}

/** A table of the numbers `n` from 1 to `last`, at most a million. MySQL recurses only 1,000 deep. */
export function countingTo(last: number): string {
  // The dialects share no cast to a 64-bit integer, but a large literal is one in each.
  const one = `(${2 ** 32 + 1} - ${2 ** 32})`;
  return `(WITH RECURSIVE digits (d) AS (SELECT 0 UNION ALL SELECT d + 1 FROM digits WHERE d < 999)
    SELECT high.d * 1000 + low.d + ${one} AS n FROM digits AS high CROSS JOIN digits AS low
    WHERE high.d * 1000 < ${last} AND high.d * 1000 + low.d < ${last}) AS numbers`;
}
