// Connections to PostgreSQL and MySQL, for tests and benchmarks on this machine.

export interface Connection {
  /** Runs one statement or several, and gives the rows of a single query. */
  query(sql: string, values?: string[]): Promise<Record<string, unknown>[]>;
  end(): Promise<void>;
}

const CONNECT_MS = 30_000;

/** Those are for Fencepost's own drivers. */
const withoutParameters = (url: string): string => url.replace(/\?.*/, "");

export async function connectToPostgres(url: string): Promise<Connection> {
  const { Client } = await import("pg");
  const client = new Client({
    connectionString: withoutParameters(url),
    connectionTimeoutMillis: CONNECT_MS,
  });
  await client.connect();
  return {
    query: async (sql, values) => (await client.query(sql, values)).rows,
    end: () => client.end(),
  };
}

export async function connectToMysql(url: string): Promise<Connection> {
  const { createConnection } = await import("mysql2/promise");
  const connection = await createConnection({
    uri: withoutParameters(url),
    multipleStatements: true,
    connectTimeout: CONNECT_MS,
  });
  return {
    query: async (sql, values) => (await connection.query(sql, values))[0] as [],
    end: () => connection.end(),
  };
}
