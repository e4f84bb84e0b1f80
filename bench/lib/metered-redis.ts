import { Redis } from "ioredis";

import { startRedis } from "../../tests/support/index.ts";
import type { Keep } from "./benchmark.ts";
import { Link } from "./link.ts";

/** Commands that only set up or watch a connection. */
const HOUSEKEEPING = /^(hello|client|config|info|ping|select)/;

/** One Redis, equally far away over REST and over TCP, and a count of what it is asked. */
export interface MeteredRedis {
  restUrl: string;
  token: string;
  tcpUrl: string;
  /** Sets the delay, and starts counting afresh. */
  reset(roundTripMs: number): Promise<void>;
  /** The commands include those inside scripts, as Upstash bills them. */
  usage(): Promise<{ httpRequests: number; redisCommands: number }>;
}

export async function startMeteredRedis(keep: Keep): Promise<MeteredRedis> {
  const node = keep(await startRedis());
  const rest = keep(await Link.start(node.url));
  const tcp = keep(await Link.start(node.server.url));
  const admin = new Redis(node.server.url);
  keep({ stop: () => admin.quit() });
  return {
    restUrl: rest.url,
    token: node.token,
    tcpUrl: tcp.url,
    async reset(roundTripMs) {
      await Promise.all([rest.reset(roundTripMs), tcp.reset(roundTripMs)]);
      await admin.config("RESETSTAT");
    },
    async usage() {
      const counts = (await admin.info("commandstats")).matchAll(/cmdstat_(\S+?):calls=(\d+)/g);
      const redisCommands = counts
        .filter(([, command = ""]) => !HOUSEKEEPING.test(command))
        .reduce((sum, [, , calls]) => sum + Number(calls), 0);
      return { httpRequests: (await rest.traffic()).httpRequests, redisCommands };
    },
  };
}
