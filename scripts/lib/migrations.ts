import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

import { fromRoot } from "./root.ts";

export interface Migration {
  name: string;
  sql: string;
}

export function readMigrations(dialect: "sqlite" | "postgres" | "mysql"): Migration[] {
  const directory = fromRoot("service/migrations", dialect);
  return readdirSync(directory)
    .filter((name) => name.endsWith(".sql"))
    .sort()
    .map((name) => ({ name, sql: readFileSync(join(directory, name), "utf8") }));
}

interface Connection {
  query(sql: string, values?: string[]): Promise<unknown>;
  end(): Promise<void>;
}

/** Reads a URL as the Worker does: TLS, unless the host is loopback or the URL says otherwise. */
function transport(url: string): { address: string; tls: boolean } {
  const address = new URL(url);
  const mode = [...address.searchParams].find(([name]) => /^ssl(-?mode)?$/i.test(name))?.[1];
  const isLoopback = /^(localhost|127(\.\d+){3}|\[::1\])$/i.test(address.hostname);
  address.search = "";
  return { address: address.href, tls: mode ? !/^(disabled?|false)$/i.test(mode) : !isLoopback };
}

const DIALECTS = {
  postgres: {
    lock: "SELECT pg_advisory_lock(hashtext('fencepost_migrations'))",
    record: "INSERT INTO fencepost_migrations VALUES ($1)",
    async connect(url: string): Promise<Connection> {
      const { Client } = await import("pg");
      const { address, tls } = transport(url);
      const client = new Client({
        connectionString: address,
        ssl: tls,
        connectionTimeoutMillis: 30_000,
      });
      await client.connect();
      return client;
    },
    rows: (result: unknown) => (result as { rows: { name: string }[] }).rows,
  },
  mysql: {
    lock: "SELECT GET_LOCK('fencepost_migrations', -1)",
    record: "INSERT INTO fencepost_migrations VALUES (?)",
    async connect(url: string): Promise<Connection> {
      const { createConnection } = await import("mysql2/promise");
      const { address, tls } = transport(url);
      // Without TLS, an account's first login seals its password with a key that the server sends.
      const security = tls ? { ssl: { verifyIdentity: true } } : { allowPublicKeyRetrieval: true };
      return createConnection({
        uri: address,
        multipleStatements: true,
        connectTimeout: 30_000,
        ...security,
      });
    },
    rows: (result: unknown) => (result as [{ name: string }[]])[0],
  },
};

/** Applies to PostgreSQL or MySQL the migrations that it lacks, and gives their names. */
export async function migrate(url: string): Promise<string[]> {
  const kind = url.startsWith("mysql:") ? "mysql" : "postgres";
  const { lock, record, connect, rows } = DIALECTS[kind];
  const database = await connect(url);
  try {
    // Held until the connection ends, so two deployments cannot migrate at once.
    await database.query(lock);
    await database.query(
      "CREATE TABLE IF NOT EXISTS fencepost_migrations (name VARCHAR(200) PRIMARY KEY)",
    );
    const applied = rows(await database.query("SELECT name FROM fencepost_migrations"));
    const pending = readMigrations(kind).filter(({ name }) =>
      applied.every((row) => row.name !== name),
    );
    for (const { name, sql } of pending) {
      // MySQL commits each change of schema by itself, so only PostgreSQL can undo half a file.
      await database.query("BEGIN");
      await database.query(sql).catch((cause: Error) => {
        throw new Error(`${kind}/${name} failed: ${cause.message}`, { cause });
      });
      await database.query(record, [name]);
      await database.query("COMMIT");
    }
    return pending.map(({ name }) => name);
  } finally {
    await database.end();
  }
}
