import { Failure } from "../api/http.ts";
import type { Sandbox } from "../api/sandbox.ts";
import type { Stock } from "../api/types.ts";

const PATH = "/v1/stock/record";

/**
 * What the lock protects: a record that takes writes only from the last holder to have stamped it.
 * A stock row does for one. Its quantity is the stamp, and a new stamp moves its version, so the
 * server refuses an earlier holder's `if_version`.
 */
export class FencedRecord {
  readonly #sandbox: Sandbox;
  #version = 0;

  constructor(sandbox: Sandbox) {
    this.#sandbox = sandbox;
  }

  async create(): Promise<void> {
    await this.write(0);
  }

  async readStamp(): Promise<number> {
    return (await this.#sandbox.get<Stock>(PATH)).on_hand;
  }

  /** Shuts out every earlier holder. False if a later one has been here already. */
  async stamp(fence: number): Promise<boolean> {
    for (;;) {
      const { on_hand: stamp, version } = await this.#sandbox.get<Stock>(PATH);
      if (stamp > fence) return false;
      this.#version = version;
      if (await this.write(fence)) return true;
    }
  }

  /** False if the server refused it. */
  async write(fence: number): Promise<boolean> {
    const body = { quantity: fence, if_version: this.#version };
    // In a volley, because browsers log a plain 409 as an error, and here it is the point.
    const [answer] = await Array.fromAsync(
      this.#sandbox.volley([{ method: "PUT", path: PATH, body }]),
    );
    if (answer?.body.code === "version_mismatch") return false;
    if (!answer?.body.version) throw Failure.refusal(answer?.status ?? 0, answer?.body.detail);
    this.#version = answer.body.version;
    return true;
  }
}
