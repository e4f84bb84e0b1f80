import type { VNode } from "preact";

import type { Call } from "../api/types.ts";
import { whole } from "../format.ts";
import type { Lane } from "../lane.ts";
import { sum } from "../numbers.ts";
import type { Settings } from "../settings.ts";

/** A figure read back from the API, beside what the clients were led to expect. */
export interface Check {
  label: string;
  expected: string;
  actual: string;
  holds: boolean;
}

/** How one key came out of a race. */
export interface Finding {
  headline: string;
  checks: Check[];
  drawing: VNode;
}

/** Something that clients contend for, and the rule that they must not break. */
export interface Scenario<State = unknown> {
  label: string;
  /** What a key is called on the page, and its name unless the visitor gives one. */
  noun: string;
  plural: string;
  defaultName: string;
  story(settings: Settings): string;
  /** The calls that make a key's starting state. */
  prepare(key: string, settings: Settings): Call[];
  /** What a client sends, if it is number `turn` (from 0) of those that want this key. */
  request(key: string, turn: number, client: number): Call;
  /** Where a key's final state is read back. */
  statePath(encodedKey: string): string;
  /** Holds that state to what the key's clients were told. */
  audit(state: State, lanes: Lane[], settings: Settings): Finding;
  /** What each fill of its drawing stands for. */
  legend: Partial<Record<"taken" | "free" | "wrong", string>>;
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

export type Range = [least: number, most: number];

/** How much took effect: all that was accepted, and perhaps what has an unknown outcome. */
export function effect(lanes: Lane[], amount: (lane: Lane) => number = () => 1): Range {
  const total = (outcome: Lane["outcome"]): number =>
    sum(lanes.filter((lane) => lane.outcome === outcome).map(amount));
  return [total("accepted"), total("accepted") + total("unknown")];
}

export function within(label: string, [least, most]: Range, actual: number): Check {
  const expected = least === most ? whole(least) : `${whole(least)} to ${whole(most)}`;
  return { label, expected, actual: whole(actual), holds: least <= actual && actual <= most };
}

export function atMost(label: string, most: number, actual: number): Check {
  return { ...within(label, [0, most], actual), expected: `at most ${whole(most)}` };
}

/** For a number that every write moves one way, so that no two can start from the same value. */
export const COUNTER: Pick<Scenario, "collide" | "saw" | "change"> = {
  collide: (first, second) => first.read === second.read,
  saw: (reader, writer) => reader.read === writer.written,
  change: (lane) => `${lane.read} → ${lane.written}`,
};
