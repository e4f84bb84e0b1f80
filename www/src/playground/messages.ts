// What the page and its clients, each in a thread of its own, say to each other.

export const NAMES = ["Ada", "Ben", "Cy"] as const;
export type Name = (typeof NAMES)[number];

export const LEASE_MS = 5000;
/** Holding and waiting both cost requests, so the clients stop when the visitor has been away this long. */
export const IDLE_MS = 20_000;

/** A frozen thread sleeps until the page writes `AWAKE` to the gate that they share. */
export const Gate = { AWAKE: 0, FROZEN: 1 } as const;

/** Each is a button, but for `rest`, which the page orders when the visitor is away. */
export type Action = "queue" | "write" | "release" | "freeze" | "wake" | "rest";

export interface Command {
  action: Action;
  token: string;
  gate: Int32Array<SharedArrayBuffer>;
}

export type Report =
  | { kind: "ready" | "left" }
  | { kind: "granted" | "lost"; fence: number }
  | { kind: "accepted"; isLate: boolean }
  | { kind: "refused"; fence: number; stamp: number }
  | { kind: "failed"; title: string; advice: string };

/** Something that a client was told to do, or that it reported. */
export type News = { kind: Action } | Report;

export interface Happening {
  name: Name;
  /** Since the session began. */
  atMs: number;
  news: News;
}
