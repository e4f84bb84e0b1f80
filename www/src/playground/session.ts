import { Failure } from "../api/http.ts";
import { Sandbox } from "../api/sandbox.ts";
import { type Action, type Command, Gate, type Report } from "./messages.ts";
import { FencedRecord } from "./record.ts";

export const NAMES = ["Ada", "Ben", "Cy"] as const;
export type Name = (typeof NAMES)[number];

/** Something that a client reported. */
export interface Happening {
  name: Name;
  /** Since the session began. */
  atMs: number;
  report: Report;
}

/** A sandbox and its clients. All of them end when `signal` aborts. */
export class Session {
  readonly #token: string;
  readonly #clients = new Map<Name, { thread: Worker; gate: Command["gate"] }>();

  private constructor(token: string) {
    this.#token = token;
  }

  static async open(
    signal: AbortSignal,
    listener: (happening: Happening) => void,
  ): Promise<Session> {
    if (!crossOriginIsolated) {
      const advice =
        "Browsers can freeze a thread only on a page served over HTTPS or from localhost.";
      throw new Failure("The playground needs a secure page", advice);
    }
    const sandbox = await Sandbox.open({ strategy: "optimistic", database: "d1" }, signal);
    await new FencedRecord(sandbox).create();
    signal.throwIfAborted();
    const session = new Session(sandbox.token);
    const startMs = performance.now();
    for (const name of NAMES) {
      session.#spawn(name, signal, (report) =>
        listener({ name, atMs: performance.now() - startMs, report }),
      );
    }
    return session;
  }

  tell(name: Name, action: Action | "wake"): void {
    const client = this.#clients.get(name);
    if (!client) return;
    const { thread, gate } = client;
    if (action === "wake") {
      Atomics.store(gate, 0, Gate.AWAKE);
      Atomics.notify(gate, 0);
    } else {
      thread.postMessage({ action, token: this.#token, gate } satisfies Command);
    }
  }

  #spawn(name: Name, signal: AbortSignal, listener: (report: Report) => void): void {
    const thread = new Worker("/client.js", { type: "module", name });
    this.#clients.set(name, { thread, gate: new Int32Array(new SharedArrayBuffer(4)) });
    signal.addEventListener("abort", () => thread.terminate());
    thread.onmessage = ({ data }: MessageEvent<Report>) => {
      if (data.kind === "ready") this.tell(name, "queue");
      else listener(data);
    };
    thread.onerror = () => {
      const { title, message } = Failure.unreachable();
      listener({ kind: "failed", title, advice: message });
    };
  }
}
