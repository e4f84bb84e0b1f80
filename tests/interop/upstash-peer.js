// Works a real @upstash/lock as standard input says. Arguments: URL, token, the lock's name.
import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";

import { Lock } from "@upstash/lock";
import { Redis } from "@upstash/redis";

const [url, token, id] = process.argv.slice(2);
const redis = new Redis({ url, token });
const lock = new Lock({ id, redis, lease: 600_000 });

const commands = {
  try: () => lock.acquire({ retry: { attempts: 1, delay: 0 } }),
  lock: () => lock.acquire({ retry: { attempts: 10_000, delay: 5 } }),
  unlock: () => lock.release(),
  async increment() {
    const read = await redis.get("counter");
    await setTimeout(1);
    return (await redis.set("counter", read + 1)) === "OK";
  },
};

for await (const line of createInterface(process.stdin)) console.log(await commands[line]());
