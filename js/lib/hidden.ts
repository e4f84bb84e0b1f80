/**
 * Gives an object that users hold a private method, which returns `value`.
 *
 * UI frameworks wrap such objects in a Proxy. That has no `#private` members, and it would wrap the
 * value of a plain field in turn.
 */
export function hide(owner: object, method: string, value: unknown): void {
  Object.defineProperty(owner, method, { value: () => value, configurable: true });
}
