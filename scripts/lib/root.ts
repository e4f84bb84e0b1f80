import { resolve } from "node:path";

/** The absolute path of something in the checkout. */
export function fromRoot(...parts: string[]): string {
  return resolve(import.meta.dirname, "../..", ...parts);
}
