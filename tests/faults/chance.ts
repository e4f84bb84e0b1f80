import { randomInt } from "node:crypto";

export function oneOf<T>(choices: readonly T[]): T {
  return choices[randomInt(choices.length)] as T;
}

export function oneIn(times: number): boolean {
  return randomInt(times) === 0;
}
