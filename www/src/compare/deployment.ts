// What it takes to run a deployment as a race ran.

import type { Strategy } from "../api/types.ts";
import { DATABASES, type Settings } from "../settings.ts";

const DEFAULT_WAIT_MS = 10_000;
/** A deployment allows less than a sandbox does. */
const [LONGEST_WAIT_MS, LONGEST_LEASE_MS] = [25_000, 60_000];

export interface Deployment {
  /** Those that Cloudflare does not provide. */
  services: string[];
  variables: Record<string, string>;
  /** Their values are placeholders. */
  secrets: Record<string, string>;
  migration: string;
}

export function deploymentOf(strategy: Strategy, settings: Settings): Deployment {
  const { database, wait_ms, lease_ms } = settings;
  const deployment: Deployment = {
    services: [],
    variables: {
      STRATEGY: strategy.name,
      DATABASE: database,
      ...(wait_ms !== DEFAULT_WAIT_MS && { WAIT_MS: `${Math.min(wait_ms, LONGEST_WAIT_MS)}` }),
      ...(lease_ms && { LEASE_MS: `${Math.min(lease_ms, LONGEST_LEASE_MS)}` }),
    },
    secrets: {},
    migration: "scripts/migrate d1 --remote",
  };
  const add = (service: string, secrets: Record<string, string>): void => {
    deployment.services.push(service);
    Object.assign(deployment.secrets, secrets);
  };
  if (database !== "d1") {
    const url = `${database}://USER:PASSWORD@HOST/DATABASE`;
    const way = strategy.name === "named-lock" ? "an unpooled connection to " : "";
    add(way + DATABASES[database], { [`${database.toUpperCase()}_URL`]: url });
    deployment.migration = `scripts/migrate ${url}`;
  }
  if (strategy.name === "redlock") {
    add(strategy.needs, { REDLOCK_URLS: "URL,URL,URL", REDLOCK_TOKENS: "TOKEN,TOKEN,TOKEN" });
  } else if (strategy.needs.includes("Redis")) {
    add("Redis", { UPSTASH_REDIS_REST_URL: "URL", UPSTASH_REDIS_REST_TOKEN: "TOKEN" });
  }
  return deployment;
}

/** The settings and the command, each under a comment that says where it goes. */
export function recipe({ variables, secrets, migration }: Deployment): string {
  const section = (title: string, values: Record<string, string>): string[] =>
    Object.keys(values).length > 0
      ? [`# ${title}`, ...Object.entries(values).map(([name, value]) => `${name}="${value}"`)]
      : [];
  return [
    ...section("Under [vars] in wrangler.toml", variables),
    ...section("With: npx wrangler secret put NAME", { API_TOKEN: "TOKEN", ...secrets }),
    "# Before you deploy",
    migration,
  ].join("\n");
}
