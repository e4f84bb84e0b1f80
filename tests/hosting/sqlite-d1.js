// SQLite behind the protocol of the D1 binding. Unlike the local D1, it can fill up, and can say
// what only the hosted one says.
import { once } from "node:events";
import { createServer } from "node:http";
import { DatabaseSync } from "node:sqlite";
import { json } from "node:stream/consumers";

import { readMigrations } from "../../scripts/lib/migrations.ts";

const SQLITE_FULL = 13;

export class SqliteD1 {
  sqlite = new DatabaseSync(":memory:");
  /** While set, D1's answer to a batch that writes. */
  writeError = undefined;
  #server = createServer(async (request, response) => {
    response.setHeader("content-type", "application/json");
    response.end(JSON.stringify(this.#run(await json(request))));
  });

  static async start() {
    const d1 = new SqliteD1();
    for (const { sql } of readMigrations("sqlite")) d1.sqlite.exec(sql);
    await once(d1.#server.listen(0, "127.0.0.1"), "listening");
    d1.url = `http://127.0.0.1:${d1.#server.address().port}`;
    return d1;
  }

  async query(sql) {
    return this.sqlite.prepare(sql).all();
  }

  async stop() {
    this.#server.close().closeAllConnections();
  }

  #run(batch) {
    if (this.writeError && batch.some(({ sql }) => sql.startsWith("INSERT"))) {
      return { success: false, error: this.writeError };
    }
    this.sqlite.exec("BEGIN");
    try {
      const results = batch.map(({ sql, params }) => {
        const values = params.map((value) => (Number.isInteger(value) ? BigInt(value) : value));
        const results = this.sqlite.prepare(sql).all(...values);
        const meta = this.sqlite.prepare("SELECT changes() AS changes").get();
        return { success: true, results, meta };
      });
      this.sqlite.exec("COMMIT");
      return results;
    } catch ({ errcode, message }) {
      if (this.sqlite.isTransaction) this.sqlite.exec("ROLLBACK");
      const error =
        errcode === SQLITE_FULL ? "Exceeded maximum DB size" : `${message}: SQLITE_ERROR`;
      return { success: false, error };
    }
  }
}
