// Draws spans against time. Each step has a height of its own, so that colour is not needed.

import type { VNode } from "preact";

import { type Span, STEPS, type Step } from "../api/types.ts";
import { percent, rounded } from "../format.ts";
import { ticks } from "../numbers.ts";
import { type Period, periodOf } from "../lane.ts";

const ROW = 20;
const HEIGHTS: Record<Step, number> = { wait: 2, load: 12, work: 8, commit: 16, release: 5 };

/** A row for each list of spans, stretched to fill its box. */
export function Track({ rows, period }: { rows: Span[][]; period: Period }): VNode {
  const { startMs, lengthMs } = period;
  // Between two steps a request is waiting too: for the rest of its batch, or to try again.
  const spansOf = (spans: Span[], step: Step): Period[] =>
    step === "wait" && spans.length > 0
      ? [periodOf(spans)]
      : spans.filter(({ name }) => name === step).map((span) => periodOf([span]));
  const outline = (step: Step): string =>
    rows
      .flatMap((spans, row) =>
        spansOf(spans, step).map((span) => {
          const width = Math.max(span.lengthMs, lengthMs / 500);
          const top = ROW * row + (ROW - HEIGHTS[step]) / 2;
          return `M${span.startMs - startMs} ${top}h${width}v${HEIGHTS[step]}h${-width}z`;
        }),
      )
      .join("");
  return (
    <svg
      class="track"
      viewBox={`0 0 ${lengthMs} ${ROW * rows.length}`}
      preserveAspectRatio="none"
      aria-hidden="true"
    >
      {STEPS.map((step) => (
        <path class={step} d={outline(step)} />
      ))}
    </svg>
  );
}

/** Labels `period` with the time since `originMs`. */
export function Axis({ period, originMs }: { period: Period; originMs: number }): VNode {
  const offsetMs = period.startMs - originMs;
  const isLong = offsetMs + period.lengthMs >= 5000 && period.lengthMs >= 1000;
  return (
    <div class="axis" aria-hidden="true">
      {ticks(offsetMs, period.lengthMs * 0.9, 6).map((ms) => (
        <span style={{ left: percent(ms - offsetMs, period.lengthMs) }}>
          {isLong ? `${rounded(ms / 1000)} s` : `${rounded(ms)} ms`}
        </span>
      ))}
    </div>
  );
}

export function StepSwatch({ step }: { step: Step }): VNode {
  const rows = [[{ name: step, start_ms: 0, end_ms: 1 }]];
  return <Track rows={rows} period={{ startMs: 0, lengthMs: 1 }} />;
}

export function StepLegend(): VNode {
  return (
    <p class="legend">
      {STEPS.map((step) => (
        <span>
          <StepSwatch step={step} /> {step}
        </span>
      ))}
    </p>
  );
}
