/** The least value that `fraction` of the values do not exceed. */
export function percentile(values: readonly number[], fraction: number): number {
  const rank = Math.max(1, Math.ceil(values.length * fraction));
  const value = values.toSorted((a, b) => a - b)[rank - 1];
  if (value === undefined) throw new Error("nothing was measured");
  return value;
}

export function median(values: readonly number[]): number {
  return percentile(values, 0.5);
}

/** `[0, 1, ..., count - 1]` */
export function range(count: number): number[] {
  return Array.from({ length: count }, (_, index) => index);
}
