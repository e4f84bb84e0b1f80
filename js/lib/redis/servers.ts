// Tells which Redis client was given, or whether it is an address.

import { readFields, readServer, type Server, wrongType } from "../arguments.js";
import { LockError } from "../error.js";
import { RedisAdapter } from "./adapter.js";
import { type Ioredis, ioredis } from "./ioredis.js";
import { type NodeRedis, nodeRedis } from "./node-redis.js";

type Fields = Record<string, unknown>;

/** Lock clients over one Redis client share its subscriber. */
const adapters = new WeakMap<object, RedisAdapter>();

/** The fields of `{ url, token }`, of which only `known` are allowed, or those that a client implies. */
export function readRedisFields(given: unknown, known: readonly string[]): Fields {
  const client = Object(given) as Fields;
  if (typeof client.then === "function") throw wrongType("the Redis client is a promise; await it");
  if (typeof given === "string" && /^\W*rediss?:/i.test(given)) {
    throw wrongType("give a client for that address, such as new Redis(url) of ioredis");
  }
  if (typeof client.sendCommand === "function") {
    const adapter = adapters.get(client) ?? adapt(client);
    adapters.set(client, adapter);
    return { adapter, url: adapter.driver.address, token: "" };
  }
  return typeof client.evalsha === "function" ? upstashAddress(client) : readFields(given, known);
}

/** A client's own key prefix comes first, as it does in the keys of the user's data. */
export function readRedisServer(fields: Fields): Server {
  const server = readServer(fields);
  const adapter = fields.adapter as RedisAdapter | undefined;
  return { ...server, adapter, prefix: (adapter?.driver.keyPrefix ?? "") + server.prefix };
}

function adapt(client: Fields): RedisAdapter {
  if (client.isCluster || "masters" in client) {
    throw unsupported("Redis Cluster is not supported: a lock's keys lie in several slots");
  }
  if ("status" in client && "createBuiltinCommand" in client) {
    return new RedisAdapter(ioredis(client as unknown as Ioredis));
  }
  const asNodeRedis = client as unknown as NodeRedis;
  if ("isPubSubActive" in client && !asNodeRedis.options?.legacyMode) {
    return new RedisAdapter(nodeRedis(asNodeRedis));
  }
  throw unsupported(
    "give ioredis's Redis or node-redis's createClient(), " +
      "not a pipeline, a pool, node-redis's sentinel or its legacy mode",
  );
}

/**
 * @upstash/redis is a URL and a token, and the core speaks that protocol itself. Going through the
 * library would bring unreported retries, its `cache` setting, and streams that end in silence.
 */
function upstashAddress({ client }: Fields): Fields {
  const { baseUrl, headers } = Object(client) as { baseUrl?: unknown; headers?: Fields };
  if (baseUrl === undefined || typeof headers?.authorization !== "string") {
    throw unsupported("give a Redis client of ioredis, node-redis, or @upstash/redis with a url");
  }
  const token = headers.authorization.replace(/^Bearer (undefined$)?/, "");
  return { url: baseUrl, token };
}

function unsupported(message: string): LockError {
  return new LockError("unsupported", message);
}
