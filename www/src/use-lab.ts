import { useEffect, useRef, useState } from "preact/hooks";

import { Failure, fetchCatalogue } from "./api/http.ts";
import type { Catalogue } from "./api/types.ts";
import { compare, type Comparison } from "./compare/compare.ts";
import { sentence } from "./format.ts";
import { type Race, runRace } from "./race/race.ts";
import { check, type Draft, type Field, LABELS, type Settings, toQuery } from "./settings.ts";

export type Task = "race" | "comparison";

export interface LabState {
  catalogue?: Catalogue;
  /** What is going on now. */
  task?: Task;
  race?: Race;
  comparison?: Comparison;
  failure?: Failure;
  /** Rises whenever the visitor asks to see something new. */
  turn?: number;
}

export interface Lab extends LabState {
  start(task: Task, draft: Draft, keepsComparison: boolean): Promise<void>;
  stop(): void;
  show(race: Race): void;
  /** Brings back what these settings last led to, if they have been run. */
  recall(draft: Draft): void;
}

/** Drawing hundreds of lanes for every answer would take time from the server next door. */
const REDRAW_MS = 150;
const WRONG_SETTINGS = "Check the settings";

/** Runs one race or comparison at a time, and keeps what came of them. */
export function useLab(): Lab {
  const [state, setState] = useState<LabState>({});
  const running = useRef(new AbortController());
  const nextTurn = (state.turn ?? 0) + 1;
  const outcomes = useRef(new Map<string, LabState>());
  const update = (change: LabState): void => setState((old) => ({ ...old, ...change }));

  useEffect(() => {
    const { signal } = running.current;
    fetchCatalogue(signal).then(
      (catalogue) => update({ catalogue }),
      (error: unknown) => signal.aborted || update({ failure: Failure.from(error) }),
    );
  }, []);

  async function start(task: Task, draft: Draft, keepsComparison: boolean): Promise<void> {
    running.current.abort();
    const controller = (running.current = new AbortController());
    const comparison = keepsComparison ? state.comparison : undefined;
    const outcome: LabState = { race: undefined, comparison, failure: undefined };
    outcomes.current.set(toQuery(draft), outcome);
    const report = (change: LabState): void => {
      Object.assign(outcome, change);
      if (running.current === controller) update(change);
    };
    report(outcome);
    update({ task, turn: nextTurn });
    try {
      const catalogue = await fetchCatalogue(controller.signal);
      update({ catalogue });
      const settings = settle(draft, catalogue);
      if (task === "race") {
        await race(settings, catalogue, controller.signal, report);
      } else {
        await compare(settings, catalogue.items, controller.signal, (comparison) =>
          report({ comparison }),
        );
      }
    } catch (error) {
      if (!controller.signal.aborted) report({ failure: inOwnWords(Failure.from(error)) });
    }
    report({ task: undefined });
  }

  function recall(draft: Draft): void {
    const outcome = outcomes.current.get(toQuery(draft));
    if (!outcome) return;
    running.current.abort();
    running.current = new AbortController();
    update({ ...outcome, task: undefined });
  }

  return {
    ...state,
    start,
    stop: () => running.current.abort(),
    show: (race) => update({ race, turn: nextTurn }),
    recall,
  };
}

/** The API has more rules for names than the page checks, and calls them by its own fields. */
function inOwnWords(failure: Failure): Failure {
  const message = failure.message.replace(/^(sku|id|account|resource):/i, `${LABELS.name}:`);
  return message === failure.message ? failure : new Failure(WRONG_SETTINGS, message);
}

function settle(draft: Draft, catalogue: Catalogue): Settings {
  const { settings, problems } = check(draft, catalogue);
  const faults = Object.entries(problems).map(
    ([field, problem]) => `${LABELS[field as Field]}: ${problem}`,
  );
  if (faults.length > 0) throw new Failure(WRONG_SETTINGS, faults.join(" "));
  return settings;
}

async function race(
  settings: Settings,
  catalogue: Catalogue,
  signal: AbortSignal,
  report: (change: LabState) => void,
): Promise<void> {
  const strategy = catalogue.items.find(({ name }) => name === settings.strategy);
  if (!strategy || strategy.reason) {
    const reason = sentence(strategy?.reason ?? "the server does not know it");
    throw new Failure(`${settings.strategy} is not available here`, reason);
  }
  let latest: Race | undefined;
  let drawnMs = -Infinity;
  let redraw: number | undefined;
  const draw = (): void => {
    [redraw, drawnMs] = [undefined, performance.now()];
    report({ race: latest });
  };
  try {
    latest = await runRace(strategy, settings, signal, (progress) => {
      latest = progress;
      redraw ??= setTimeout(draw, Math.max(0, drawnMs + REDRAW_MS - performance.now()));
    });
  } finally {
    clearTimeout(redraw);
    draw();
  }
}
