import { useEffect, useRef, useState } from "preact/hooks";

import { Failure, fetchCatalogue } from "./api/http.ts";
import type { Catalogue } from "./api/types.ts";
import { compare, type Comparison } from "./compare/compare.ts";
import { sentence } from "./format.ts";
import { type Race, runRace } from "./race/race.ts";
import { check, type Draft, type Settings } from "./settings.ts";

export type Task = "race" | "comparison";

export interface LabState {
  catalogue?: Catalogue;
  /** What is going on now. */
  task?: Task;
  race?: Race;
  comparison?: Comparison;
  failure?: Failure;
}

export interface Lab extends LabState {
  start(task: Task, draft: Draft): Promise<void>;
  stop(): void;
  show(race: Race): void;
}

/** Drawing hundreds of lanes for every answer would take time from the server next door. */
const REDRAW_MS = 150;

/** Runs one race or comparison at a time, and keeps what came of them. */
export function useLab(): Lab {
  const [state, setState] = useState<LabState>({});
  const running = useRef(new AbortController());
  const update = (change: LabState): void => setState((old) => ({ ...old, ...change }));

  useEffect(() => {
    const { signal } = running.current;
    fetchCatalogue(signal).then(
      (catalogue) => update({ catalogue }),
      (error: unknown) => signal.aborted || update({ failure: Failure.from(error) }),
    );
  }, []);

  async function start(task: Task, draft: Draft): Promise<void> {
    running.current.abort();
    const controller = (running.current = new AbortController());
    const report = (change: LabState): void => {
      if (running.current === controller) update(change);
    };
    report({ task, race: undefined, comparison: undefined, failure: undefined });
    try {
      const catalogue = await fetchCatalogue(controller.signal);
      report({ catalogue });
      const settings = settle(draft, catalogue);
      if (task === "race") {
        await race(settings, catalogue, controller.signal, report);
      } else {
        await compare(settings, catalogue.items, controller.signal, (comparison) =>
          report({ comparison }),
        );
      }
    } catch (error) {
      if (!controller.signal.aborted) report({ failure: Failure.from(error) });
    }
    report({ task: undefined });
  }

  return { ...state, start, stop: () => running.current.abort(), show: (race) => update({ race }) };
}

function settle(draft: Draft, catalogue: Catalogue): Settings {
  const { settings, problems } = check(draft, catalogue);
  const faults = Object.entries(problems).map(([field, problem]) => `${field}: ${problem}`);
  if (faults.length > 0) throw new Failure("Check the settings", faults.join(" "));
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
