// Compiled, never run: each library's own type is accepted.
import { createClient as createLibsql } from "@libsql/client";
import { neon } from "@neondatabase/serverless";
import { Redis as Upstash } from "@upstash/redis";
import { Redis } from "ioredis";
import pg from "pg";
import postgres from "postgres";
import { createClient } from "redis";

import type * as Package from "../../../js/dist/index.d.ts";

export function usage({ Locks }: typeof Package, url: string): void {
  Locks.redis(new Redis(url), { prefix: "shop:", protocol: "spin" });
  Locks.redis(createClient({ url }));
  Locks.redis(Upstash.fromEnv());
  Locks.redlock([new Redis(url), createClient({ url }), { url, token: "" }]);
  Locks.postgres(new pg.Pool());
  Locks.postgres(postgres(url));
  Locks.postgres(neon(url));
  Locks.libsql(createLibsql({ url }));

  // @ts-expect-error A URL is no client.
  Locks.redis(url);
  // @ts-expect-error One connection may be inside a transaction.
  Locks.postgres(new pg.Client());
}
