import type { VNode } from "preact";
import { useRef, useState } from "preact/hooks";

import { Failure } from "../api/http.ts";
import { Alert } from "../views/parts.tsx";
import { Button } from "./button.tsx";
import { ClientCard, Log } from "./cards.tsx";
import { type Happening, NAMES } from "./messages.ts";
import { Session } from "./session.ts";
import { standingOf } from "./standing.ts";
import { advice } from "./story.ts";

export function Playground(): VNode {
  const [history, setHistory] = useState<Happening[]>([]);
  const [failure, setFailure] = useState<Failure>();
  const [isOn, setOn] = useState(false);
  const [session, setSession] = useState<Session>();
  const life = useRef(new AbortController());

  function end(cause?: Failure): void {
    life.current.abort();
    setOn(false);
    setFailure(cause);
  }

  async function begin(): Promise<void> {
    const { signal } = (life.current = new AbortController());
    setHistory([]);
    setFailure(undefined);
    setOn(true);
    try {
      setSession(await Session.open(signal, { onChange: setHistory, onFailure: end }));
    } catch (error) {
      if (!signal.aborted) end(Failure.from(error));
    }
  }

  return (
    <section
      class="playground"
      id="playground"
      aria-labelledby="playground-title"
      onPointerMove={() => session?.stayAwake()}
      onKeyDown={() => session?.stayAwake()}
    >
      <header>
        <h2 id="playground-title">Lock playground</h2>
        <p>
          A lock can expire while its holder is paused, and the holder will not know. So every grant
          comes with a <dfn>fence</dfn>, a number that only rises. Each holder stamps its fence on
          the record, which then refuses everyone earlier.
        </p>
        <p>
          These three clients are the <code>fencepost</code> npm package, as WebAssembly in three
          threads of this page, queueing at <code>/v1/locks</code>.
        </p>
        <Button class={isOn ? "" : "primary"} onPress={() => (isOn ? end() : begin())}>
          {isOn ? "End the playground" : "Start the playground"}
        </Button>
      </header>
      <div class="stage">
        {failure && <Alert failure={failure} />}
        <p class="advice" role="status">
          {isOn ? advice(history) : "Start the playground, then freeze whoever holds the lock."}
        </p>
        <div class="clients">
          {NAMES.map((name) => (
            <ClientCard
              standing={standingOf(name, isOn ? history : [])}
              onAction={(action) => session?.tell(name, action)}
            />
          ))}
        </div>
        {history.length > 0 && <Log history={history} />}
      </div>
    </section>
  );
}
