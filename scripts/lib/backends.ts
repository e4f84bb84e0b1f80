import { join } from "node:path";

import { migrate } from "./migrations.ts";
import { Server } from "./server.ts";

/** A Redis behind its gateway. `url` and `token` are what a REST client needs. */
export interface RedisNode {
  url: string;
  token: string;
  server: Server;
  gateway: Server;
  stop(): Promise<void>;
}

export interface RedisOptions {
  directory?: string | undefined;
  /** The origins whose pages may call the gateway, comma-separated. */
  origins?: string;
}

export async function startRedis({
  directory,
  origins = "",
}: RedisOptions = {}): Promise<RedisNode> {
  const token = "dev";
  const server = await Server.start("redis", { directory });
  const env = { REDIS_URL: server.url, GATEWAY_TOKEN: token, GATEWAY_CORS_ORIGINS: origins };
  const gateway = await orStop(server, Server.start("gateway", { env }));
  const stop = async (): Promise<void> => {
    await Promise.all([gateway.stop(), server.stop()]);
  };
  return { url: gateway.url, token, server, gateway, stop };
}

/** Starts a database server, and migrates the database that its `url` names. */
export async function startDatabase(
  kind: "postgres" | "mysql",
  directory?: string,
): Promise<Server> {
  const server = await Server.start(kind, { directory });
  await orStop(server, migrate(server.url));
  return server;
}

export interface BackendOptions {
  /** How many Redis nodes. Redlock needs three. */
  redis?: number;
  postgres?: boolean;
  mysql?: boolean;
  /** Keeps the data under this directory, durably. */
  state?: string;
  /** Told of a server that did not start, which is then left out. By default that is an error. */
  onMissing?: (error: Error) => void;
}

export interface Backends {
  redis: RedisNode[];
  postgres: Server | undefined;
  mysql: Server | undefined;
  /** The Worker's variables that point at these servers. */
  vars: Record<string, string>;
  stop(): Promise<void>;
}

export async function startBackends(options: BackendOptions): Promise<Backends> {
  const errors: Error[] = [];
  const note = (error: Error): undefined => void errors.push(error);
  const directory = (name: string): string | undefined =>
    options.state && join(options.state, name);
  const database = async (kind: "postgres" | "mysql"): Promise<Server | undefined> =>
    options[kind] ? startDatabase(kind, directory(kind)).catch(note) : undefined;
  const [postgres, mysql, ...nodes] = await Promise.all([
    database("postgres"),
    database("mysql"),
    ...Array.from({ length: options.redis ?? 0 }, (_, index) =>
      startRedis({ directory: directory(`redis-${index + 1}`) }).catch(note),
    ),
  ]);
  const redis = nodes.filter((node) => node !== undefined);
  const stop = async (): Promise<void> => {
    await Promise.all([postgres?.stop(), mysql?.stop(), ...redis.map((node) => node.stop())]);
  };
  if (options.onMissing) {
    errors.forEach(options.onMissing);
  } else if (errors[0]) {
    await stop();
    throw errors[0];
  }
  return { redis, postgres, mysql, vars: workerVars(redis, postgres, mysql), stop };
}

function workerVars(redis: RedisNode[], postgres?: Server, mysql?: Server): Record<string, string> {
  const [first] = redis;
  return {
    ...(first && { UPSTASH_REDIS_REST_URL: first.url, UPSTASH_REDIS_REST_TOKEN: first.token }),
    ...(redis.length >= 3 && {
      REDLOCK_URLS: redis.map((node) => node.url).join(),
      REDLOCK_TOKENS: redis.map((node) => node.token).join(),
    }),
    ...(postgres && { POSTGRES_URL: postgres.url }),
    ...(mysql && { MYSQL_URL: mysql.url }),
  };
}

async function orStop<T>(server: Server, nextStep: Promise<T>): Promise<T> {
  try {
    return await nextStep;
  } catch (error) {
    await server.stop();
    throw error;
  }
}
