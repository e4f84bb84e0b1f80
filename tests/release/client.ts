// One face for every lock client: the npm package's, and the Rust one in peer.rs.
import { spawn } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { createInterface } from "node:readline";

import type { LockHolder, LockOptions } from "../../js/lib/types.ts";

export type Options = Pick<LockOptions, "mode" | "permits" | "waitMs" | "leaseMs">;
export type Fences = Record<string, number | null>;

export interface Status {
  holders: Pick<LockHolder, "mode" | "permits" | "fence">[];
  waiting: number | null;
}

export interface Held {
  readonly fences: Fences;
  readonly held: boolean | Promise<boolean>;
  extend(leaseMs: number): Promise<void>;
  detach(): string | Promise<string>;
  release(): Promise<void>;
}

export interface Client {
  acquire(names: string[], options: Options): Promise<Held>;
  resume(lease: string): Promise<Held>;
  inspect(name: string): Promise<Status>;
  close(): Promise<void>;
}

/** Who holds a name and how many wait, without what changes as time passes. */
export async function statusOf(client: Client, name: string): Promise<Status> {
  const { holders, waiting } = await client.inspect(name);
  return {
    holders: holders.map(({ mode, permits, fence }) => ({ mode, permits, fence })),
    waiting,
  };
}

/** Runs a build of peer.rs on the database at `url`. */
export function startPeer(program: string, url: string): Client {
  const peer = spawn(program, [url], { stdio: ["pipe", "pipe", "inherit"] });
  const exited = once(peer, "exit");
  const replies = new EventEmitter().setMaxListeners(0);
  createInterface(peer.stdout).on("line", (line) => {
    const reply = JSON.parse(line) as { id: number };
    replies.emit(`${reply.id}`, reply);
  });
  let lastId = 0;

  async function call<T>(request: object): Promise<T> {
    peer.stdin.write(`${JSON.stringify([++lastId, request])}\n`);
    const ended = exited.then(() => [{ error: { code: "cancelled", message: "the peer ended" } }]);
    const [{ value, error }] = await Promise.race([once(replies, `${lastId}`), ended]);
    if (error) throw Object.assign(new Error(), error);
    return value as T;
  }

  async function take(request: object): Promise<Held> {
    const { id, fences } = await call<{ id: number; fences: Fences }>(request);
    return {
      fences,
      get held() {
        return call<boolean>({ held: id });
      },
      extend: (leaseMs) => call({ extend: [id, leaseMs] }),
      detach: () => call<string>({ detach: id }),
      release: () => call({ release: id }),
    };
  }

  return {
    acquire: (names, options) => take({ acquire: { names, ...options } }),
    resume: (lease) => take({ resume: lease }),
    inspect: (name) => call({ inspect: name }),
    async close() {
      peer.kill();
      await exited;
    },
  };
}
