import { Failure, noteHeard, send } from "./http.ts";
import type { Answer, Call, SandboxSettings } from "./types.ts";

/** A private, empty copy of the API. Its calls end when `signal` aborts. */
export class Sandbox {
  readonly token: string;
  readonly #signal: AbortSignal;

  constructor(token: string, signal: AbortSignal) {
    this.token = token;
    this.#signal = signal;
  }

  static async open(settings: SandboxSettings, signal: AbortSignal): Promise<Sandbox> {
    const response = await send({ method: "POST", path: "/v1/sandboxes", body: settings }, signal);
    const { token }: { token: string } = await response.json();
    return new Sandbox(token, signal);
  }

  async call<Body>(call: Call): Promise<Body> {
    return (await send(call, this.#signal, this.token)).json();
  }

  get<Body>(path: string): Promise<Body> {
    return this.call({ method: "GET", path });
  }

  /**
   * Has the Worker start all the calls at once, which a browser's six connections could not, and
   * yields their answers as they end. The Worker abandons the rest when the signal aborts.
   */
  async *volley(requests: Call[]): AsyncGenerator<Answer> {
    const call: Call = { method: "POST", path: "/v1/volleys", body: { requests } };
    let missing = requests.length;
    for await (const line of lines(await send(call, this.#signal, this.token))) {
      missing -= 1;
      yield JSON.parse(line);
    }
    if (missing > 0) throw Failure.unreachable();
  }
}

async function* lines(response: Response): AsyncGenerator<string> {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  while (reader) {
    const { value, done } = await reader.read().catch(() => Promise.reject(Failure.unreachable()));
    if (done) return;
    noteHeard();
    const pieces = (unfinished + value).split("\n");
    unfinished = pieces.pop() ?? "";
    yield* pieces;
  }
}
