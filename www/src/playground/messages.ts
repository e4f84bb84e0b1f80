// What the page and its clients, each in a thread of its own, say to each other.

export const LEASE_MS = 5000;

/** A frozen thread sleeps until the page writes `AWAKE` to the gate that they share. */
export const Gate = { AWAKE: 0, FROZEN: 1 } as const;

export type Action = "queue" | "write" | "freeze" | "release";

export interface Command {
  action: Action;
  token: string;
  gate: Int32Array<SharedArrayBuffer>;
}

export type Report =
  | { kind: "ready" | "waiting" | "frozen" | "woke" | "released" | "lost" }
  | { kind: "granted" | "wrote"; fence: number }
  | { kind: "refused"; fence: number; stamp: number }
  | { kind: "failed"; title: string; advice: string };
