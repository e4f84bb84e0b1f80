import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";

import { ComparisonView } from "./compare/view.tsx";
import { Playground } from "./playground/view.tsx";
import { check, type Draft, fromQuery, toDraft, toQuery } from "./settings.ts";
import { type Task, useLab } from "./use-lab.ts";
import { Controls } from "./views/controls.tsx";
import { Introduction, Lessons } from "./views/introduction.tsx";
import { Alert } from "./views/parts.tsx";
import { RaceView } from "./views/race.tsx";

export function App(): VNode {
  const [draft, setDraft] = useState(() => fromQuery(location.search));
  const lab = useLab();
  const results = useRef<HTMLDivElement>(null);
  const { settings, problems } = check(draft, lab.catalogue);

  useEffect(() => history.replaceState(null, "", toQuery(draft) + location.hash), [draft]);

  function start(task: Task, from: Draft): void {
    setDraft(from);
    void lab.start(task, from);
    // On a narrow screen, or after a long page of results, they would start out of sight.
    const top = results.current?.getBoundingClientRect().top ?? 0;
    if (top < 0 || top > innerHeight / 2) results.current?.scrollIntoView();
  }

  return (
    <>
      <header class="masthead">
        <h1>
          <img src="/favicon.svg" alt="" width={28} height={28} /> Fencepost <span>lab</span>
        </h1>
        <p>Watch real requests race, and choose a lock.</p>
        <nav aria-label="Site">
          <a href="#playground">Lock playground</a>
          <a href="/docs">API reference</a>
        </nav>
      </header>
      <main>
        <div class="bench">
          <Controls
            draft={draft}
            settings={settings}
            problems={problems}
            catalogue={lab.catalogue}
            onChange={(change) => setDraft((old) => ({ ...old, ...change }))}
            onStart={(task) => start(task, draft)}
          />
          <div class="results" ref={results}>
            {lab.failure && <Alert failure={lab.failure} />}
            {lab.comparison && (
              <ComparisonView
                comparison={lab.comparison}
                isRunning={lab.task === "comparison"}
                onShow={lab.show}
                onStop={lab.stop}
              />
            )}
            {lab.race && !(lab.failure && lab.race.lanes.length === 0) && (
              <RaceView
                race={lab.race}
                isRunning={lab.task === "race"}
                takesFocus={lab.comparison !== undefined}
                onStop={lab.stop}
                onRerun={(settings) => start("race", toDraft(settings))}
              />
            )}
            {!lab.race && !lab.comparison && <Introduction settings={settings} />}
            <Lessons onChoose={(query) => start("race", fromQuery(query))} />
          </div>
        </div>
        <Playground />
      </main>
    </>
  );
}
