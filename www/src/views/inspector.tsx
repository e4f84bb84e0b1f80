import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";

import { curl } from "../api/http.ts";
import { explain } from "../api/problems.ts";
import { STEPS } from "../api/types.ts";
import { duration } from "../format.ts";
import { ending, type Lane, retries } from "../lane.ts";
import { sum } from "../numbers.ts";

/** Everything that is known of one request. */
export function Inspector({ lane, token }: { lane: Lane; token: string }): VNode {
  const { answer, trace } = lane;
  const command = curl(lane.call, token);
  const [notice, setNotice] = useState("");
  useEffect(() => setNotice(""), [lane]);

  async function copy(): Promise<void> {
    try {
      await navigator.clipboard.writeText(command);
      setNotice("Copied.");
    } catch {
      setNotice("The browser refused. Copy it from below.");
    }
  }

  const steps = STEPS.flatMap((step) => {
    const spans = lane.spans.filter(({ name }) => name === step);
    return spans.length
      ? [[step, duration(sum(spans.map((span) => span.end_ms - span.start_ms)))]]
      : [];
  });
  const values = (trace?.values ?? []).map(({ name, read, written }) => [
    name,
    lane.written && written ? `${read} → ${written}` : read,
  ]);
  const counts = trace && [
    ["instance", trace.instance],
    ["retries", retries(lane)],
    ["store calls", trace.store_calls],
  ];
  return (
    <section class="inspector" aria-labelledby="inspector">
      <header>
        <h3 id="inspector">
          Request #{lane.client} for <bdi>{lane.key}</bdi>: {ending(lane)} ({answer.status}) in{" "}
          {duration(answer.end_ms - answer.start_ms).replace(" ", "\u00a0")}
        </h3>
        <span role="status">{notice}</span>
        <button type="button" class="quiet" onClick={copy}>
          Copy as curl
        </button>
      </header>
      {answer.body.detail && <p>{explain(answer.body)}</p>}
      <dl class="figures">
        {[...steps, ...values, ...(counts ?? [])].map(([label, value]) => (
          <div>
            <dt>{label}</dt>
            <dd>{value}</dd>
          </div>
        ))}
      </dl>
      <details>
        <summary>The request and its reply</summary>
        <pre>{command}</pre>
        <pre>{JSON.stringify(answer.body, null, 2)}</pre>
      </details>
    </section>
  );
}
