const wholeNumbers = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const tenths = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });

export function whole(value: number): string {
  return wholeNumbers.format(value);
}

/** Keeps one decimal place only where it matters. */
export function rounded(value: number): string {
  return value < 100 ? tenths.format(value) : whole(value);
}

export function duration(ms: number): string {
  return ms < 10_000 ? `${whole(ms)} ms` : `${tenths.format(ms / 1000)} s`;
}

export function count(amount: number, singular: string, plural = `${singular}s`): string {
  return `${whole(amount)} ${amount === 1 ? singular : plural}`;
}

export function times(amount: number): string {
  return ["once", "twice"][amount - 1] ?? `${whole(amount)} times`;
}

export function percent(part: number, total: number): string {
  return `${total > 0 ? (100 * part) / total : 0}%`;
}

/** The API's details are clauses; the page shows sentences. */
export function sentence(clause: string): string {
  return clause.charAt(0).toUpperCase() + clause.slice(1) + (clause.endsWith(".") ? "" : ".");
}
