import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseEnv } from "node:util";

import { experimental_readRawConfig } from "wrangler";

import { LOCAL_VARS } from "./local-vars.ts";
import { fromRoot } from "./root.ts";

/**
 * Derives two configurations from wrangler.toml, and gives their paths: the Worker, and a copy
 * with the same storage, which a sandbox with two instances reaches as `PEER`.
 */
export function writeConfigs(directory: string, backendVars: Record<string, string>): string[] {
  const { rawConfig: base } = experimental_readRawConfig({ config: fromRoot("wrangler.toml") });
  const overrides = fromRoot(".dev.vars");
  const vars = {
    ...base.vars,
    ...LOCAL_VARS,
    ...backendVars,
    ...(existsSync(overrides) && parseEnv(readFileSync(overrides, "utf8"))),
  };
  // No cron fires locally, and wrangler would warn of that at every start.
  const common = {
    ...base,
    main: fromRoot(base.main ?? ""),
    build: undefined,
    triggers: undefined,
  };
  const peer = {
    ...common,
    name: `${base.name}-peer`,
    vars: { ...vars, INSTANCE: "b" },
    durable_objects: {
      bindings: base.durable_objects?.bindings?.map((binding: object) => ({
        ...binding,
        script_name: base.name,
      })),
    },
    assets: undefined,
    migrations: undefined,
  };
  const first = {
    ...common,
    vars: { ...vars, INSTANCE: "a" },
    assets: { ...base.assets, directory: fromRoot(base.assets?.directory ?? "") },
    services: [{ binding: "PEER", service: peer.name }],
  };
  mkdirSync(directory, { recursive: true });
  return [first, peer].map((config) => {
    const path = join(directory, `${config.name}.json`);
    writeFileSync(path, JSON.stringify(config, null, 2));
    return path;
  });
}
