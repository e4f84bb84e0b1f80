import { isMet, type Table, type Target } from "./benchmark.ts";
import { type Measure, MEASURES } from "./rounds.ts";

/** Three significant digits, or the whole number if it has more. */
export function formatNumber(value: number): string {
  const digits = value >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 };
  return value.toLocaleString("en-US", digits);
}

export function formatTable({ title, rows }: Table): string {
  const measures = (Object.keys(MEASURES) as Measure[]).filter((measure) =>
    rows.some((row) => measure in row.median),
  );
  const cell = (value?: number): string => (value === undefined ? "" : formatNumber(value));
  return markdown(
    [title, ...measures.map((measure) => MEASURES[measure])],
    rows.map((row) => [row.name, ...measures.map((measure) => cell(row.median[measure]))]),
  );
}

export function formatTargets(targets: Target[]): string {
  return markdown(
    ["Target", "Bound", "Measured", "Met"],
    targets.map((target) => [
      target.name,
      "atLeast" in target ? `≥ ${target.atLeast}` : `≤ ${target.atMost}`,
      formatNumber(target.value),
      isMet(target) ? "yes" : "NO",
    ]),
  );
}

/** A Markdown table that also lines up in a terminal. */
function markdown(headings: string[], rows: string[][]): string {
  const widths = headings.map((heading, column) =>
    Math.max(3, heading.length, ...rows.map((row) => row[column]?.length ?? 0)),
  );
  const rule = widths.map((width, column) => "-".repeat(width - 1) + (column ? ":" : "-"));
  const line = (cells: string[]): string => {
    const padded = widths.map((width, column) =>
      (cells[column] ?? "")[column ? "padStart" : "padEnd"](width),
    );
    return `| ${padded.join(" | ")} |\n`;
  };
  return [headings, rule, ...rows].map(line).join("");
}
