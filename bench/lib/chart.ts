// Draws the headline tables as bars, in colours that show on a light page and on a dark one.
import type { Table } from "./benchmark.ts";
import { formatNumber } from "./print.ts";
import { MEASURES } from "./rounds.ts";

const OURS = /^Fencepost/;
const WIDTH = 760;
const BARS_X = 250;
const BARS_WIDTH = 440;
const ROW_HEIGHT = 22;

const STYLE = `
  svg { font: 13px system-ui, sans-serif; fill: #1f2328 }
  .page { fill: #fff } .bar { fill: #afb8c1 } .ours { fill: #0b6e4f } .title { font-weight: 600 }
  @media (prefers-color-scheme: dark) {
    svg { fill: #e6edf3 } .page { fill: #0d1117 } .bar { fill: #57606a } .ours { fill: #3fb98a }
  }`;

export function drawChart(tables: Table[]): string {
  const shapes: string[] = [];
  let y = 0;
  const panels = tables.flatMap((table) =>
    (table.charted ?? []).map((measure) => ({ table, measure })),
  );
  for (const { table, measure } of panels) {
    y += ROW_HEIGHT * 1.5;
    const better = measure === "perSecond" ? "more" : "less";
    const title = `${table.title}. ${MEASURES[measure]} (${better} is better)`;
    shapes.push(`<text class="title" x="12" y="${y}">${title}</text>`);
    const bars = table.rows.flatMap(({ name, median }) => {
      const value = median[measure];
      return value === undefined ? [] : [{ name, value }];
    });
    const most = Math.max(...bars.map(({ value }) => value));
    for (const { name, value } of bars) {
      y += ROW_HEIGHT;
      const width = Math.max(1, Math.round((BARS_WIDTH * value) / most));
      const kind = OURS.test(name) ? "ours" : "bar";
      shapes.push(
        `<text x="${BARS_X - 8}" y="${y}" text-anchor="end">${name}</text>`,
        `<rect class="${kind}" x="${BARS_X}" y="${y - 13}" width="${width}" height="16"/>`,
        `<text x="${BARS_X + width + 6}" y="${y}">${formatNumber(value)}</text>`,
      );
    }
  }
  const height = y + ROW_HEIGHT;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${height}" width="${WIDTH}">`,
    `<style>${STYLE}\n</style>`,
    `<rect class="page" width="${WIDTH}" height="${height}"/>`,
    ...shapes,
    "</svg>\n",
  ].join("\n");
}
