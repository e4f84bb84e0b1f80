// Neon has no local server. This answers its HTTP driver from a PostgreSQL.
import { once } from "node:events";
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";

import { neonConfig } from "@neondatabase/serverless";
import pg from "pg";

interface Query {
  query: string;
  params: unknown[];
}

/** The driver parses each cell itself. */
const RAW_TEXT = { getTypeParser: () => (text: string) => text } as pg.CustomTypesConfig;

/** Runs one query, or a batch as one transaction, for each request. */
export class NeonFront {
  /** For `neon(url)`: the database's URL with the front's port, so a `TcpProxy` can take it. */
  url = "";
  readonly #pool: pg.Pool;
  readonly #server = createServer((request, response) => {
    const reply = (status: number, body: unknown): void =>
      void response.writeHead(status).end(JSON.stringify(body));
    this.#answer(request).then(
      (body) => reply(200, body),
      (error: Error) =>
        reply(error instanceof pg.DatabaseError ? 400 : 500, { ...error, message: error.message }),
    );
  });

  private constructor(postgresUrl: string) {
    this.#pool = new pg.Pool({ connectionString: postgresUrl, max: 20, types: RAW_TEXT });
    // A connection that is cut fails its query too, which is what the driver hears of.
    this.#pool.on("error", () => {}).on("connect", (client) => client.on("error", () => {}));
  }

  /** Also points this process's driver at the host and port of each connection string. */
  static async start(postgresUrl: string): Promise<NeonFront> {
    const front = new NeonFront(postgresUrl);
    // Closing an idle connection can cross with a request on it.
    front.#server.keepAliveTimeout = 0;
    await once(front.#server.listen(0, "127.0.0.1"), "listening");
    const url = new URL(postgresUrl);
    url.port = String((front.#server.address() as AddressInfo).port);
    front.url = url.href;
    neonConfig.fetchEndpoint = (host, port) => `http://${host}:${port}/sql`;
    return front;
  }

  async stop(): Promise<void> {
    this.#server.close().closeAllConnections();
    await this.#pool.end();
  }

  async #answer(request: IncomingMessage): Promise<unknown> {
    const body = (await json(request)) as Query | { queries: Query[] };
    const client = await this.#pool.connect();
    try {
      if (!("queries" in body)) return await run(client, body);
      await client.query(begin(request));
      const results = [];
      for (const query of body.queries) results.push(await run(client, query));
      await client.query("COMMIT");
      return { results };
    } catch (error) {
      if ("queries" in body) await client.query("ROLLBACK");
      throw error;
    } finally {
      client.release();
    }
  }
}

function begin({ headers }: IncomingMessage): string {
  const level = headers["neon-batch-isolation-level"]?.toString().replace(/\B[A-Z]/, " $&");
  const access = headers["neon-batch-read-only"] === "true" ? "READ ONLY" : "";
  return `BEGIN ${level ? `ISOLATION LEVEL ${level}` : ""} ${access}`;
}

async function run(client: pg.PoolClient, { query, params }: Query): Promise<unknown> {
  // As on Neon, a query is one statement even if it has no parameters.
  const config = { text: query, values: params, rowMode: "array", queryMode: "extended" } as const;
  const { command, rowCount, fields, rows } = await client.query(config);
  return { command, rowCount, fields, rows, rowAsArray: true };
}
