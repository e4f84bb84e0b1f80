// Real servers and a Worker, for one test file.
import { after } from "node:test";

import mysql from "mysql2/promise";
import pg from "pg";

import {
  Api,
  quickLogin,
  startBackends,
  startD1,
  TcpProxy,
  until,
  usingD1,
  Worker,
} from "../support/index.ts";
import { ok } from "./scenarios.js";

export const SERVERS = ["postgres", "mysql"];

/** No wait or lease runs out on a slow machine, unless a test asks for that. */
export const PATIENT = { wait_ms: 120_000, lease_ms: 120_000 };

export async function startRig({ redis = 3 } = {}) {
  const backends = await startBackends({ redis, postgres: true, mysql: true });
  const stops = [() => backends.stop()];
  const stoppedLast = (started) => (stops.unshift(() => started.stop()), started);
  after(async () => {
    for (const stop of stops) await stop();
  });

  const databases = {};
  for (const kind of SERVERS) {
    databases[kind] = stoppedLast(await Database.open(kind, backends[kind].url));
  }
  await databases.postgres.query(quickLogin(backends.postgres.url));
  const startWorker = async ({ vars, ...options } = {}) => {
    const all = { ...backends.vars, ...vars };
    return stoppedLast(await Worker.start({ ...options, vars: all }));
  };
  return {
    backends,
    databases,
    startWorker,
    /** Two processes that share every server, D1 included, and so their sandboxes. */
    async startTwoWorkers() {
      const options = usingD1(stoppedLast(await startD1()).directUrl);
      return Promise.all([startWorker(options), startWorker(options)]);
    },
    /** A Worker whose way to each database goes through a proxy. */
    async startProxiedWorker(vars) {
      const proxies = {};
      for (const kind of SERVERS)
        proxies[kind] = stoppedLast(await TcpProxy.start(backends[kind].url));
      const urls = { POSTGRES_URL: proxies.postgres.url, MYSQL_URL: proxies.mysql.url };
      return { proxies, worker: await startWorker({ vars: { ...urls, ...vars } }) };
    },
  };
}

export async function safeStrategies(worker) {
  const { items } = await ok(worker.api.get("/v1/strategies"));
  return items.filter(({ safe }) => safe);
}

/** Whether the strategy keeps writers apart with a lock that every process sees. */
export const sharesItsLock = (strategy) =>
  !["optimistic", "durable-object", "batched", "redis-lua"].includes(strategy);

export function openSandbox(worker, settings) {
  return new Api(worker.directUrl).sandbox({ ...PATIENT, ...settings });
}

/** One sandbox, open in two processes. Each lists it in a D1 of its own, so they can differ. */
export async function openSharedSandbox([first, second], settings, onSecond = {}) {
  const api = await openSandbox(first, settings);
  const [row] = await first.d1("SELECT * FROM sandboxes ORDER BY expires_at DESC LIMIT 1");
  row.settings = JSON.stringify({ ...JSON.parse(row.settings), ...onSecond });
  const marks = Object.keys(row).map(() => "?");
  await second.d1(`INSERT INTO sandboxes VALUES (${marks})`, ...Object.values(row));
  return [api, new Api(second.directUrl, api.token)];
}

/** Stops the next purchase after it has read and decided, and before it has written anything. */
export function holdBeforeWriting(proxy) {
  return proxy.hold("requests", (bytes) => bytes.includes("INSERT INTO key_versions"));
}

/** Stops the next purchase's COMMIT, or the reply to it. */
export function holdAtCommit(proxy, direction) {
  let isPurchase = false;
  return proxy.hold(direction, (bytes) => {
    isPurchase ||= bytes.includes("INSERT INTO movements");
    return isPurchase && /COMMIT\b/.test(bytes.toString("latin1"));
  });
}

const OTHER_CONNECTIONS = {
  postgres: `SELECT pid AS id, wait_event_type = 'Lock' AS waits, query FROM pg_stat_activity
    WHERE application_name = 'fencepost'`,
  mysql: `SELECT id, info IS NOT NULL AS waits, info AS query FROM information_schema.processlist
    WHERE db = DATABASE() AND id <> CONNECTION_ID()`,
};

/** The administrator's connection to PostgreSQL or MySQL. */
class Database {
  static async open(kind, url) {
    const client = kind === "mysql" ? await mysql.createConnection(url) : new pg.Client(url);
    await client.connect();
    return Object.assign(new Database(), { kind, client });
  }

  async query(sql) {
    const result = await this.client.query(sql);
    return result.rows ?? result[0];
  }

  async connections() {
    // Inside a transaction, PostgreSQL would give its first answer again.
    if (this.kind === "postgres") await this.query("SELECT pg_stat_clear_snapshot()");
    return this.query(OTHER_CONNECTIONS[this.kind]);
  }

  untilOneWaits() {
    return until("a connection to wait for a lock", async () =>
      (await this.connections()).find(({ waits }) => waits),
    );
  }

  /** Row locks and named locks end with their connection, so none is left either. */
  untilUnused() {
    return until("every connection to end", async () => (await this.connections()).length === 0);
  }

  stop() {
    return this.client.end();
  }
}
