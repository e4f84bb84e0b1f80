import { Failure } from "../api/http.ts";
import { Sandbox } from "../api/sandbox.ts";
import type { Strategy } from "../api/types.ts";
import { inOrder, type Lane, toLane } from "../lane.ts";
import { keysOf, SCENARIOS } from "../scenarios/index.ts";
import { databaseFor, type Settings } from "../settings.ts";
import { type Audit, audit } from "./audit.ts";
import { type Figures, measure } from "./figures.ts";
import { findPair, type Pair } from "./pair.ts";
import { judge, type Verdict } from "./verdict.ts";

/** A race as far as it has got. */
export interface Race {
  strategy: Strategy;
  settings: Settings;
  token: string;
  lanes: Lane[];
  result?: Result;
}

export interface Result {
  verdict: Verdict;
  audit: Audit;
  figures: Figures;
  pair: Pair | undefined;
}

export type FinishedRace = Required<Race>;

/** Opens a sandbox, sends every client's request at once, and reads the final state back. */
export async function runRace(
  strategy: Strategy,
  wanted: Settings,
  signal: AbortSignal,
  onProgress?: (race: Race) => void,
): Promise<FinishedRace> {
  const database = databaseFor(strategy, wanted.database);
  const settings = { ...wanted, strategy: strategy.name, database };
  onProgress?.({ strategy, settings, token: "", lanes: [] });
  const { work_ms, lease_ms, wait_ms, instances } = settings;
  const scenario = SCENARIOS[settings.scenario];
  const keys = keysOf(settings);
  const sandbox = await Sandbox.open(
    { strategy: strategy.name, database, work_ms, lease_ms, wait_ms, instances },
    signal,
  );
  for (const call of keys.flatMap((key) => scenario.prepare(key, settings))) {
    await sandbox.call(call);
  }

  const clients = Array.from({ length: settings.clients }, (_, index) => {
    // Neighbours share a key, because a volley puts them on different instances.
    const couple = Math.floor(index / 2);
    const key = keys[couple % keys.length] ?? "";
    const turn = 2 * Math.floor(couple / keys.length) + (index % 2);
    return { key, call: scenario.request(key, turn, index + 1) };
  });
  let race: Race = { strategy, settings, token: sandbox.token, lanes: [] };
  for await (const answer of sandbox.volley(clients.map(({ call }) => call))) {
    const client = clients[answer.index];
    if (!client || [400, 401, 429].includes(answer.status)) {
      throw Failure.refusal(answer.status, answer.body.detail);
    }
    race = { ...race, lanes: [...race.lanes, toLane(client.key, client.call, answer)] };
    onProgress?.(race);
  }

  const lanes = inOrder(race.lanes);
  const readBack = async (key: string): Promise<[string, unknown]> => [
    key,
    await sandbox.get(scenario.statePath(encodeURIComponent(key))),
  ];
  const found = audit(new Map(await Promise.all(keys.map(readBack))), lanes, settings);
  const result = {
    verdict: judge(found, lanes, strategy, settings),
    audit: found,
    figures: measure(lanes),
    pair: findPair(lanes, scenario, strategy.name),
  };
  return { ...race, lanes, result };
}

/** Whether it held because it had to, and not by luck. */
export function isSound({ strategy, result }: FinishedRace): boolean {
  return strategy.safe && result.verdict.name === "held";
}

/** What "Save as JSON" keeps of a race. The sandbox's token stays out. */
export function record({ settings, lanes, result }: FinishedRace): object {
  const { keys } = result.audit;
  return {
    settings,
    verdict: result.verdict,
    checks: keys.flatMap(({ key, checks }) => checks.map((check) => ({ key, ...check }))),
    state: Object.fromEntries(keys.map(({ key, state }) => [key, state])),
    figures: result.figures,
    requests: lanes.map(({ call, answer }) => ({ request: call, ...answer })),
  };
}
