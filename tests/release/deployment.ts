// A Worker whose code can be replaced while its storage stays, and the servers behind it.
import type { V4WorkerOptions } from "miniflare";

import { type RedisNode, Server, startRedis, times, Worker } from "../support/index.ts";
import { API_TOKEN, type Build } from "./builds.ts";
import type { Client } from "./client.ts";

export const DATABASES = ["d1", "postgres", "mysql"] as const;
export const PROTOCOLS = ["fair", "spin", "pubsub"] as const;
export const STORES = [...PROTOCOLS, "redlock", ...DATABASES, "service"] as const;

export type DatabaseName = (typeof DATABASES)[number];
export type StoreName = (typeof STORES)[number];
export type Code = (isolate: V4WorkerOptions) => V4WorkerOptions;

export class Deployment {
  worker!: Worker;
  postgres!: Server;
  mysql!: Server;
  redis!: [RedisNode, ...RedisNode[]];
  #code: Code;
  readonly #clients: Client[] = [];

  private constructor(code: Code) {
    this.#code = code;
  }

  /** The databases start without tables. */
  static async start(code: Code): Promise<Deployment> {
    const deployment = new Deployment(code);
    const adjust: Code = (isolate) => deployment.#code(isolate);
    const [worker, postgres, mysql, redis] = await Promise.all([
      Worker.start({ vars: { API_TOKEN }, migrate: false, adjust }),
      Server.start("postgres"),
      Server.start("mysql"),
      times(3, () => startRedis()),
    ]);
    return Object.assign(deployment, { worker, postgres, mysql, redis });
  }

  /** The variables that lead a Worker to these servers. */
  get vars(): Record<string, string> {
    return {
      API_TOKEN,
      POSTGRES_URL: this.postgres.url,
      MYSQL_URL: this.mysql.url,
      UPSTASH_REDIS_REST_URL: this.redis[0].url,
      UPSTASH_REDIS_REST_TOKEN: this.redis[0].token,
    };
  }

  async deploy(code: Code, vars: Record<string, string> = {}): Promise<void> {
    this.#code = code;
    await this.worker.restart({ ...this.vars, ...vars });
  }

  /** A new lock client. One of D1 lasts until the next `deploy`. */
  async client(build: Build, store: StoreName): Promise<Client> {
    const client = await this.#connect(build, store);
    this.#clients.push(client);
    return client;
  }

  async closeClients(): Promise<void> {
    await Promise.all(this.#clients.splice(0).map((client) => client.close()));
  }

  async stop(): Promise<void> {
    await this.closeClients();
    const parts = [this.worker, this.postgres, this.mysql, ...this.redis];
    await Promise.all(parts.map((part) => part.stop()));
  }

  async #connect({ Locks, sqlLease }: Build, store: StoreName): Promise<Client> {
    const nodes = this.redis.map(({ url, token }) => ({ url, token }));
    switch (store) {
      case "redlock":
        return Locks.redlock(nodes);
      case "d1":
        return Locks.d1(await this.worker.miniflare.getD1Database("DB"));
      case "postgres":
      case "mysql":
        return sqlLease(this[store].url);
      case "service":
        return Locks.service({ url: this.worker.directUrl, token: API_TOKEN });
      default:
        return Locks.redis({ ...nodes[0], protocol: store });
    }
  }
}
