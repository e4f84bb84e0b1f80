// One Worker, set up as a hosted one is, and an administrator's way to each of its databases.
import { after } from "node:test";

import { connectToMysql, connectToPostgres } from "../../scripts/lib/connections.ts";
import { quickLogin, startBackends, usingD1, Worker } from "../support/index.ts";
import { Hyperdrive } from "./hyperdrive.js";
import { SqliteD1 } from "./sqlite-d1.js";

export const SERVERS = ["postgres", "mysql"];

export const backends = await startBackends({ postgres: true, mysql: true });
export const d1 = await SqliteD1.start();
export const admin = {
  d1,
  postgres: await connectToPostgres(backends.postgres.url),
  mysql: await connectToMysql(backends.mysql.url),
};
await admin.postgres.query(quickLogin(backends.postgres.url));
export const pools = {
  postgres: await Hyperdrive.start(backends.postgres.url),
  mysql: await Hyperdrive.start(backends.mysql.url),
};
// A request can put the Worker's clock forward, for good.
const prelude = `
  let aheadMs = 0;
  const { now } = Date;
  Date.now = () => now() + aheadMs;
  const { get } = Object.getOwnPropertyDescriptor(Request.prototype, "url");
  Object.defineProperty(Request.prototype, "url", {
    get() {
      aheadMs = Math.max(aheadMs, this.headers.get("x-clock-ahead-ms"));
      return get.call(this);
    },
  });`;
export const worker = await Worker.start({
  prelude,
  ...usingD1(d1.url),
  hyperdrives: { HYPERDRIVE_POSTGRES: pools.postgres.url, HYPERDRIVE_MYSQL: pools.mysql.url },
});

after(async () => {
  await worker.stop();
  await Promise.all([d1, pools.postgres, pools.mysql].map((server) => server.stop()));
  await Promise.all([admin.postgres.end(), admin.mysql.end()]);
  await backends.stop();
});
