// The files in fixtures/. They hold absolute times, so loading moves the moment of recording to now.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync, gzipSync } from "node:zlib";

/** A time this near to the recording was read from the clock. The others are callers' own. */
const NEAR_MS = 400 * 86_400_000;
const TIME = /\b(\d{13})(\d{3})?\b|\d{4}-\d\d-\d\dT[\d:.]+Z/g;

const isPacked = (name: string): boolean => name.endsWith(".gz");
const pathOf = (name: string): string =>
  join(import.meta.dirname, "fixtures", isPacked(name) ? name : `${name}.json`);

export function save(name: string, content: object): void {
  const text = `${format({ recordedAt: Date.now(), ...content }, "")}\n`;
  writeFileSync(pathOf(name), isPacked(name) ? gzipSync(text) : text);
}

/** With `aheadMs`, it is as if the clock had gone back that far since the recording. */
export function load<T>(name: string, aheadMs = 0): T {
  const bytes = readFileSync(pathOf(name));
  const text = `${isPacked(name) ? gunzipSync(bytes) : bytes}`;
  const { recordedAt } = JSON.parse(text) as { recordedAt: number };
  const shiftMs = Date.now() + aheadMs - recordedAt;
  // Milliseconds, microseconds (which fences are) and RFC 3339.
  const shift = (text: string): string =>
    text.replace(TIME, (time, digits?: string, micros: string = "") => {
      const ms = digits ? Number(digits) : Date.parse(time);
      if (Math.abs(ms - recordedAt) > NEAR_MS) return time;
      return digits ? `${ms + shiftMs}${micros}` : new Date(ms + shiftMs).toISOString();
    });
  return JSON.parse(text, (key, value: unknown) => {
    if (typeof value === "number") return Number(shift(`${value}`));
    if (typeof value !== "string") return value;
    if (key !== "lease") return shift(value);
    return Buffer.from(shift(`${Buffer.from(value, "base64url")}`)).toString("base64url");
  }) as T;
}

/** JSON with one line for each item of a list. */
function format(value: unknown, indent: string): string {
  if (typeof value !== "object" || value === null) return JSON.stringify(value);
  const inner = `${indent}  `;
  const lines = Array.isArray(value)
    ? value.map((item) => JSON.stringify(item))
    : Object.entries(value).map(([key, item]) => `${JSON.stringify(key)}: ${format(item, inner)}`);
  const [open, close] = Array.isArray(value) ? "[]" : "{}";
  return `${open}${lines.map((line) => `\n${inner}${line}`).join()}\n${indent}${close}`;
}
