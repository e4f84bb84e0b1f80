import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";

import { lastHeardMs } from "../api/http.ts";

/** A volley sends something several times a second, however long its requests wait. */
const WORRYING_SECONDS = 4;

/** Stands in for a result until the server has said what it can run. */
export function Starting({ onStop }: { onStop(): void }): VNode {
  return (
    <section class="card verdict" aria-label="Verdict">
      <h2>Starting…</h2>
      <div class="progress">
        <progress aria-label="Starting" />
        <button type="button" onClick={onStop}>
          Stop
        </button>
      </div>
    </section>
  );
}

/** Says so while the server sends nothing. It may only be overloaded, so the run goes on. */
export function Silence(): VNode {
  const [seconds, setSeconds] = useState(0);
  useEffect(() => {
    const startMs = performance.now();
    const look = (): void =>
      setSeconds(Math.floor((performance.now() - Math.max(startMs, lastHeardMs)) / 1000));
    const timer = setInterval(look, 500);
    return () => clearInterval(timer);
  }, []);
  return (
    <div class="silence" role="status">
      {seconds >= WORRYING_SECONDS && (
        <p class="alert">
          <strong>
            The server has sent nothing<span aria-hidden="true"> for {seconds} s</span>.
          </strong>{" "}
          It is overloaded or has hung. The lab waits until you press Stop.
        </p>
      )}
    </div>
  );
}
