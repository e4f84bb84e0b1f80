export function sum(values: number[]): number {
  return values.reduce((total, value) => total + value, 0);
}

/** The nearest-rank percentile: always a value that was measured. */
export function percentile(values: number[], rank: number): number {
  const sorted = values.toSorted((a, b) => a - b);
  return sorted[Math.ceil((rank / 100) * sorted.length) - 1] ?? 0;
}

/** Round values from `start` on, within `extent` of it, at most `most` of them. */
export function ticks(start: number, extent: number, most: number): number[] {
  const least = Math.max(1, extent / most);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
  const first = Math.ceil(start / step);
  const length = Math.ceil((start + extent) / step) - first;
  return Array.from({ length }, (_, index) => (first + index) * step);
}
