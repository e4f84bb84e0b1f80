// Every process of a fault run. All of them are started here, on loopback.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

import type { RedisNode, Server } from "../support/index.ts";
import {
  startD1,
  startDatabase,
  startRedis,
  TcpProxy,
  until,
  usingD1,
  Worker,
} from "../support/index.ts";

export type DatabaseName = "d1" | "postgres" | "mysql";

export interface Database {
  pid(): number;
  /** Sends SIGKILL, and waits until the database has recovered from its files. */
  crash(): Promise<void>;
}

/** A workerd process, with a proxy of its own in front of each back end. */
export interface Site {
  worker: Worker;
  databaseLinks: Record<DatabaseName, TcpProxy>;
  redisLinks: TcpProxy[];
}

export class Stack {
  sites!: [Site, Site];
  databases!: Record<DatabaseName, Database>;
  redis: RedisNode[] = [];
  readonly #directory = mkdtempSync(join(tmpdir(), "fencepost-faults."));
  readonly #running: { stop(): Promise<void> }[] = [];

  static async start(redisNodes: number): Promise<Stack> {
    const stack = new Stack();
    try {
      await stack.#start(redisNodes);
    } catch (error) {
      await stack.stop();
      throw error;
    }
    return stack;
  }

  async stop(): Promise<void> {
    for (const part of this.#running.toReversed()) await part.stop();
    rmSync(this.#directory, { recursive: true, force: true });
  }

  async #start(redisNodes: number): Promise<void> {
    // The databases sync their commits, and Redis keeps nothing.
    const postgres = await this.#own(startDatabase("postgres", join(this.#directory, "postgres")));
    const mysql = await this.#own(startDatabase("mysql", join(this.#directory, "mysql")));
    const d1 = await this.#own(startD1());
    while (this.redis.length < redisNodes) this.redis.push(await this.#own(startRedis()));
    this.databases = {
      d1: { pid: () => d1.pid, crash: () => d1.crash() },
      postgres: crashable(postgres),
      mysql: crashable(mysql),
    };
    const urls = { d1: d1.directUrl, postgres: postgres.url, mysql: mysql.url };
    this.sites = [await this.#startSite(urls), await this.#startSite(urls)];
  }

  async #startSite(urls: Record<DatabaseName, string>): Promise<Site> {
    const link = (url: string): Promise<TcpProxy> => this.#own(TcpProxy.start(url));
    const databaseLinks = {
      d1: await link(urls.d1),
      postgres: await link(urls.postgres),
      mysql: await link(urls.mysql),
    };
    const redisLinks = await Promise.all(this.redis.map((node) => link(node.url)));
    const vars = {
      POSTGRES_URL: databaseLinks.postgres.url,
      MYSQL_URL: databaseLinks.mysql.url,
      UPSTASH_REDIS_REST_URL: redisLinks[0]?.url,
      UPSTASH_REDIS_REST_TOKEN: this.redis[0]?.token,
      REDLOCK_URLS: redisLinks.map(({ url }) => url).join(),
      REDLOCK_TOKENS: this.redis.map(({ token }) => token).join(),
    };
    const worker = await this.#own(Worker.start({ vars, ...usingD1(databaseLinks.d1.url) }));
    return { worker, databaseLinks, redisLinks };
  }

  async #own<Part extends { stop(): Promise<void> }>(starting: Promise<Part>): Promise<Part> {
    const part = await starting;
    this.#running.push(part);
    return part;
  }
}

function crashable(server: Server): Database {
  // PostgreSQL does not start until the backends of its killed postmaster have noticed and left.
  const restart = (): Promise<boolean> =>
    server.restart().then(
      () => true,
      () => false,
    );
  return {
    pid: () => server.pid,
    async crash() {
      await server.kill();
      await until("the database to restart", restart);
    },
  };
}
