import { once } from "node:events";

import type { Worker } from "../../tests/support/index.ts";
import { workerSource } from "./source.ts";

/** The totals of `bench/workers/meter.ts`. */
export interface Reading {
  roundTrips: number;
  rowsRead: number;
  wasmBytes: number;
}

/** The meter, made to collect garbage at each reading: workerd's inspector ignores a call to. */
export function collectingPrelude(): string {
  process.env.MINIFLARE_WORKERD_V8_FLAGS = "--expose-gc";
  return `${workerSource("meter")}
    const read = readMeter;
    globalThis.readMeter = () => (gc(), read());`;
}

/** Looks into an isolate that was started with the meter as its prelude, through V8's inspector. */
export class Meter {
  readonly #socket: WebSocket;
  readonly #pending = new Map<number, (reply: { result?: unknown; error?: unknown }) => void>();
  #calls = 0;
  #contextId = 0;

  private constructor(socket: WebSocket) {
    this.#socket = socket;
    socket.addEventListener("message", ({ data }) => {
      const reply = JSON.parse(data);
      if (reply.method === "Runtime.executionContextCreated") {
        this.#contextId = reply.params.context.id;
      }
      this.#pending.get(reply.id)?.(reply);
      this.#pending.delete(reply.id);
    });
  }

  static async attach(worker: Worker): Promise<Meter> {
    const inspector = await worker.miniflare.getInspectorURL();
    const socket = new WebSocket(new URL("/core:user:first", inspector));
    await once(socket, "open");
    const meter = new Meter(socket);
    // Only this tells the context's id. Left on, it would slow the isolate.
    await meter.call("Runtime.enable");
    await meter.call("Runtime.disable");
    return meter;
  }

  async read(): Promise<Reading> {
    const expression = {
      expression: "readMeter()",
      contextId: this.#contextId,
      returnByValue: true,
    };
    return (await this.call<{ result: { value: Reading } }>("Runtime.evaluate", expression)).result
      .value;
  }

  /** The JavaScript heap and its buffers, with the garbage that has not been collected yet. */
  async heapBytes(): Promise<number> {
    const heap =
      await this.call<Record<"usedSize" | "embedderHeapUsedSize" | "backingStorageSize", number>>(
        "Runtime.getHeapUsage",
      );
    return heap.usedSize + heap.embedderHeapUsedSize + heap.backingStorageSize;
  }

  /** The wasm memory, which never shrinks, and the heap. With `collectingPrelude`, less garbage. */
  async bytesInUse(): Promise<number> {
    const { wasmBytes } = await this.read();
    return wasmBytes + (await this.heapBytes());
  }

  async call<Result>(method: string, params: object = {}): Promise<Result> {
    const id = ++this.#calls;
    this.#socket.send(JSON.stringify({ id, method, params }));
    const reply = await new Promise<{ result?: unknown; error?: unknown }>((resolve) =>
      this.#pending.set(id, resolve),
    );
    if (reply.error) throw new Error(`${method} failed: ${JSON.stringify(reply.error)}`);
    return reply.result as Result;
  }

  async stop(): Promise<void> {
    this.#socket.close();
  }
}
