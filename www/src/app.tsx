import type { VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";

import { ComparisonView } from "./compare/view.tsx";
import { Playground } from "./playground/view.tsx";
import { check, type Draft, fromQuery, toDraft } from "./settings.ts";
import { useAddress } from "./use-address.ts";
import { type Task, useLab } from "./use-lab.ts";
import { Controls } from "./views/controls.tsx";
import { Introduction, Lessons } from "./views/introduction.tsx";
import { Alert } from "./views/parts.tsx";
import { RaceView } from "./views/race.tsx";
import { Silence, Starting } from "./views/waiting.tsx";

export function App(): VNode {
  const lab = useLab();
  const [draft, navigate] = useAddress(lab.recall);
  const results = useRef<HTMLDivElement>(null);
  const { settings, problems } = check(draft, lab.catalogue);
  const isStarting = lab.task && !lab[lab.task];

  useLayoutEffect(() => {
    if (lab.turn || lab.failure) reveal(results.current?.querySelector(".alert, .verdict"));
  }, [lab.turn, lab.failure]);

  function start(task: Task, from: Draft, keepsComparison = false): void {
    ignoreDoubleClick();
    navigate(from);
    void lab.start(task, from, keepsComparison);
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
            onChange={(field, value, isTyped) =>
              navigate({ ...draft, [field]: value }, isTyped ? field : undefined)
            }
            onRun={() => start("race", draft)}
            onCompare={() => start("comparison", draft)}
          />
          <div class="results" ref={results}>
            {lab.failure && <Alert failure={lab.failure} />}
            {lab.comparison && (
              <ComparisonView
                comparison={lab.comparison}
                isRunning={lab.task === "comparison"}
                onShow={(race) => {
                  ignoreDoubleClick();
                  lab.show(race);
                }}
                onStop={lab.stop}
              />
            )}
            {isStarting && <Starting onStop={lab.stop} />}
            {lab.race && !(lab.failure && lab.race.lanes.length === 0) && (
              <RaceView
                race={lab.race}
                isRunning={lab.task === "race"}
                takesFocus={lab.comparison !== undefined}
                onStop={lab.stop}
                onRerun={(settings) => start("race", toDraft(settings), true)}
              />
            )}
            {!lab.task && !lab.race && !lab.comparison && <Introduction settings={settings} />}
            <Lessons onChoose={(query) => start("race", fromQuery(query))} />
          </div>
        </div>
        <Playground />
        {lab.task && <Silence key={lab.turn} />}
      </main>
    </>
  );
}

/** On a narrow screen, or after a long page of results, a new one would be out of sight. */
function reveal(card: Element | null | undefined): void {
  const top = card?.getBoundingClientRect().top ?? 0;
  if (top < 0 || top > innerHeight / 2) card?.scrollIntoView();
}

/** The page is about to move under the pointer, so a second click would press something else. */
function ignoreDoubleClick(): void {
  const over = new AbortController();
  const onClick = (event: MouseEvent): void => {
    if (event.detail < 2) return over.abort();
    event.preventDefault();
    event.stopPropagation();
  };
  addEventListener("click", onClick, { capture: true, signal: over.signal });
}
