import type { ComponentChildren } from "preact";

import type { Sandbox } from "../api/sandbox.ts";
import type { Call } from "../api/types.ts";
import type { Lane } from "../race/lane.ts";
import type { Settings } from "../settings.ts";

/** A figure read back from the API, beside what the clients were led to expect. */
export interface Check {
  label: string;
  expected: string;
  actual: string;
  holds: boolean;
}

export interface Audit {
  headline: string;
  checks: Check[];
  /** The API's replies that the checks rest on, by key. */
  state: Record<string, unknown>;
  picture: ComponentChildren;
}

/** Something that clients contend for, and the rule that they must not break. */
export interface Scenario {
  label: string;
  /** What a key is called on the page, and its name unless the visitor gives one. */
  noun: string;
  defaultName: string;
  story(settings: Settings): string;
  /** The calls that make a key's starting state. */
  prepare(key: string, settings: Settings): Call[];
  /** What a client sends, if it is number `turn` (from 0) of those that want this key. */
  request(key: string, turn: number, client: number): Call;
  audit(sandbox: Sandbox, accepted: Map<string, Lane[]>, settings: Settings): Promise<Audit>;
  /** Whether two accepted requests for one key could not have run one after the other. */
  collide(first: Lane, second: Lane): boolean;
  /** Whether one request's decision rested on what an accepted one wrote. */
  saw(reader: Lane, writer: Lane): boolean;
  /** What an accepted request read and wrote, in a few characters. */
  change(lane: Lane): string;
  /** The same in words, to follow "read" and "wrote". */
  reading(lane: Lane): string;
  writing(lane: Lane): string;
  /** What a collision cost. */
  damage: string;
}

export function equals(label: string, expected: string, actual: string): Check {
  return { label, expected, actual, holds: expected === actual };
}

/** Reads every key back, and pairs the reply with the requests that were accepted for it. */
export function readBack<Body>(
  sandbox: Sandbox,
  accepted: Map<string, Lane[]>,
  path: (encodedKey: string) => string,
): Promise<{ key: string; lanes: Lane[]; body: Body }[]> {
  return Promise.all(
    Array.from(accepted, async ([key, lanes]) => {
      return { key, lanes, body: await sandbox.get<Body>(path(encodeURIComponent(key))) };
    }),
  );
}

/** For a number that every write lowers, so that no two writes can start from the same value. */
export const COUNTDOWN: Pick<Scenario, "collide" | "saw" | "change"> = {
  collide: (first, second) => first.read === second.read,
  saw: (reader, writer) => reader.read === writer.written,
  change: (lane) => `${lane.read} → ${lane.written}`,
};
