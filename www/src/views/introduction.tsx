import type { VNode } from "preact";

import { STEPS, type Step } from "../api/types.ts";
import { keysOf, SCENARIOS } from "../scenarios/index.ts";
import type { Settings } from "../settings.ts";
import { StepSwatch } from "./track.tsx";

const MEANINGS: Record<Step, string> = {
  wait: "for its turn, if there is a lock",
  load: "the current value",
  work: "on it, as an application would",
  commit: "the new value",
  release: "the lock",
};

const LESSONS = [
  {
    title: "Sell the last item twice",
    text: "Two shoppers, one ticket, no lock.",
    query: "?scenario=stock&strategy=none&clients=2&stock=1&instances=1",
  },
  {
    title: "Add a mutex, and still lose",
    text: "Right on one instance, wrong on two.",
    query: "?scenario=chair&strategy=mutex",
  },
  {
    title: "Make them take turns",
    text: "One lock that every instance shares.",
    query: "?scenario=stock&strategy=durable-object",
  },
  {
    title: "Survive a flash sale",
    text: "500 shoppers, decided in batches.",
    query: "?scenario=stock&strategy=batched&clients=500&stock=100&work_ms=5",
  },
];

export function Introduction({ settings }: { settings: Settings }): VNode {
  const [scenario, keys] = [SCENARIOS[settings.scenario], keysOf(settings).length];
  return (
    <section class="card introduction">
      <h2>{scenario.story(settings)}</h2>
      <p>
        {keys > 1 && `They are spread over ${keys} such ${scenario.plural}. `}
        If two of them load the same value before either commits, the second commit wipes out the
        first. That is a <dfn>lost update</dfn>. Press <b>Run</b> to send the requests to a private
        sandbox on this server, and see whether it happens.
      </p>
      <h3>Every request takes these steps</h3>
      <ol class="steps">
        {STEPS.map((step) => (
          <li>
            <StepSwatch step={step} />
            <span>
              <b>{step}</b> {MEANINGS[step]}
            </span>
          </li>
        ))}
      </ol>
    </section>
  );
}

export function Lessons({ onChoose }: { onChoose(query: string): void }): VNode {
  function follow(event: MouseEvent, query: string): void {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    onChoose(query);
  }
  return (
    <nav class="lessons" aria-labelledby="lessons">
      <h2 id="lessons">Four things to try</h2>
      <ol>
        {LESSONS.map(({ title, text, query }) => (
          <li>
            <a href={query} onClick={(event) => follow(event, query)}>
              <b>{title}</b> <span>{text}</span>
            </a>
          </li>
        ))}
      </ol>
    </nav>
  );
}
