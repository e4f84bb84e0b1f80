import { Failure } from "../api/http.ts";
import { Sandbox } from "../api/sandbox.ts";
import type { Action, Command, Happening, Name, News, Report } from "./messages.ts";
import { Gate, IDLE_MS, NAMES } from "./messages.ts";
import { FencedRecord } from "./record.ts";
import { can, standingOf } from "./standing.ts";

interface Listener {
  onChange(history: Happening[]): void;
  onFailure(failure: Failure): void;
}

/** A sandbox and its clients. All of them end when `signal` aborts. */
export class Session {
  readonly #token: string;
  readonly #listener: Listener;
  readonly #clients = new Map<Name, { thread: Worker; gate: Command["gate"] }>();
  readonly #startMs = performance.now();
  #history: Happening[] = [];
  #idleTimer: number | undefined;

  private constructor(token: string, signal: AbortSignal, listener: Listener) {
    this.#token = token;
    this.#listener = listener;
    for (const name of NAMES) this.#spawn(name);
    signal.addEventListener("abort", () => {
      for (const { thread } of this.#clients.values()) thread.terminate();
      this.#clients.clear();
    });
  }

  static async open(signal: AbortSignal, listener: Listener): Promise<Session> {
    if (!crossOriginIsolated) {
      const advice =
        "Browsers can freeze a thread only on a page served over HTTPS or from localhost.";
      throw new Failure("The playground needs a secure page", advice);
    }
    const sandbox = await Sandbox.open({ strategy: "optimistic", database: "d1" }, signal);
    await new FencedRecord(sandbox).create();
    signal.throwIfAborted();
    return new Session(sandbox.token, signal, listener);
  }

  /** It is in the history at once, so a second press finds the client busy, and does nothing. */
  tell(name: Name, action: Action): void {
    const client = this.#clients.get(name);
    if (!client || !can(standingOf(name, this.#history), action)) return;
    const { thread, gate } = client;
    Atomics.store(gate, 0, action === "freeze" ? Gate.FROZEN : Gate.AWAKE);
    Atomics.notify(gate, 0);
    thread.postMessage({ action, token: this.#token, gate } satisfies Command);
    this.#note(name, { kind: action });
    if (action !== "rest") this.stayAwake();
  }

  /** Puts off the clients' rest, because the visitor is still here. */
  stayAwake(): void {
    clearTimeout(this.#idleTimer);
    this.#idleTimer = setTimeout(() => NAMES.forEach((name) => this.tell(name, "rest")), IDLE_MS);
  }

  #note(name: Name, news: News): void {
    this.#history = [...this.#history, { name, atMs: performance.now() - this.#startMs, news }];
    this.#listener.onChange(this.#history);
  }

  #spawn(name: Name): void {
    const thread = new Worker("/client.js", { type: "module", name });
    this.#clients.set(name, { thread, gate: new Int32Array(new SharedArrayBuffer(4)) });
    thread.onmessage = ({ data }: MessageEvent<Report>) => {
      if (data.kind === "failed") this.#listener.onFailure(new Failure(data.title, data.advice));
      else this.#note(name, data);
      if (data.kind === "ready") this.tell(name, "queue");
    };
    thread.onerror = () => this.#listener.onFailure(Failure.unreachable());
  }
}
