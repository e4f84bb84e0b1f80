// One Worker with two instances, its back ends and a browser, for the files of lab.test.js.
import { after } from "node:test";

import { Api, launchBrowser, startBackends, until, Worker } from "../support/index.ts";
import { Lab } from "./lab.js";

export const PHONE = { viewport: { width: 390, height: 844 } };
/** Long enough that a slow machine turns nobody away. */
export const PATIENT = "wait_ms=120000";

export const [backends, browser] = await Promise.all([
  startBackends({ redis: 1, postgres: true }),
  launchBrowser(),
]);
export const worker = await Worker.start({ vars: backends.vars, peer: true });

after(() => Promise.all([browser.close(), worker.stop(), backends.stop()]));

export const open = (t, query, options) => Lab.open(t, browser, `${worker.url}/?${query}`, options);

/** The sandboxes that the page opens from now on: what it asked for, and a client of each. */
export function watchSandboxes({ page }) {
  const sandboxes = [];
  page.on("request", (request) => {
    if (request.url().endsWith("/v1/sandboxes")) sandboxes.push(request.postDataJSON());
    if (request.url().endsWith("/v1/volleys")) {
      sandboxes.at(-1).api = new Api(worker.url, request.headers().authorization.split(" ")[1]);
    }
  });
  return sandboxes;
}

/** Waits until all of it is in the window, and not covered. */
export async function assertSeen(locator) {
  const isSeen = (element) => {
    const { top, bottom, left, width } = element.getBoundingClientRect();
    const covers = (y) => element.contains(document.elementFromPoint(left + width / 2, y));
    return covers(top + 2) && covers(bottom - 2);
  };
  await until(`${locator} to be seen`, () => locator.evaluate(isSeen));
}
