import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { IDLE_MS, LEASE_MS, NAMES } from "../../www/src/playground/messages.ts";
import { can, standingOf } from "../../www/src/playground/standing.ts";
import { advice } from "../../www/src/playground/story.ts";
import { launchBrowser, TcpProxy, Worker } from "../support/index.ts";
import { Lab } from "./lab.js";

const ROUND_TRIP_MS = 150;

describe("the story", () => {
  /** After Ada has got fence 1: happenings such as "Ben granted 2" and "Ada accepted late". */
  function history(...lines) {
    const start = [...NAMES.map((name) => `${name} ready`), "Ada queue", "Ada granted 1"];
    return [...start, ...lines].map((line) => {
      const [name, kind, detail] = line.split(" ");
      return { name, news: { kind, fence: Number(detail), isLate: detail === "late" } };
    });
  }

  const OVERTAKEN = ["Ben queue", "Ada freeze", "Ben granted 2"];
  const cases = {
    "a holder": [[], /^Ada holds the lock and keeps renewing it\. Freeze Ada\.$/],
    "a frozen holder with a waiter": [["Ben queue", "Ada freeze"], /within 5 seconds/],
    "a frozen holder alone": [["Ada freeze"], /^Ada has stopped renewing, but nobody is waiting/],
    "a frozen holder whose successor has released": [
      [...OVERTAKEN, "Ben release", "Ben left"],
      /^Ben has stamped the record with a greater fence.* Wake Ada\.$/,
    ],
    "a frozen holder whose successor is frozen too": [
      [...OVERTAKEN, "Ben freeze"],
      /^Ben has stamped.* Wake Ada\.$/,
    ],
    "a write in flight": [[...OVERTAKEN, "Ada wake", "Ada lost 1"], /^Ada's write is on its way/],
    "a refusal": [
      [...OVERTAKEN, "Ada wake", "Ada refused 1", "Ada lost 1"],
      /^Ada's late write was refused.* Freeze Ben\.$/,
    ],
    "a refusal that is old news": [
      [...OVERTAKEN, "Ada wake", "Ada refused 1", "Ben release", "Ben left"],
      /^The lock is free/,
    ],
    "a late write that is accepted": [
      ["Ada freeze", "Ada wake", "Ada accepted late"],
      /^Ada's lease had run out, yet the write was accepted: nobody had stamped.* The lock is free/,
    ],
    "a holder that wakes in time": [
      ["Ada freeze", "Ada wake", "Ada accepted"],
      /^Ada wrote within the lease.* Freeze Ada\.$/,
    ],
    "a holder that has not heard of its loss": [["Ben queue", "Ben granted 2"], /^Ben holds/],
    "a loss that crosses a new grant": [
      ["Ada release", "Ada left", "Ada queue", "Ada granted 2", "Ada lost 1"],
      /^Ada holds/,
    ],
    "a grant that crosses the order to rest": [
      ["Ben queue", "Ada rest", "Ben rest", "Ada left", "Ben granted 2"],
      /^You were away.* being released/,
    ],
  };
  for (const [name, [lines, words]] of Object.entries(cases)) {
    test(`fits ${name}`, () => assert.match(advice(history(...lines)), words));
  }

  test("takes no second press of a client that is busy", () => {
    const buttons = ["queue", "write", "release", "freeze", "wake"];
    const possibleAfter = (action) =>
      buttons.filter((button) => can(standingOf("Ada", history(`Ada ${action}`)), button));
    assert.deepEqual(buttons.map(possibleAfter), [[], [], [], ["wake"], []]);
  });
});

// Side by side, since they mostly wait for leases to run out.
describe(`with ${ROUND_TRIP_MS} ms of latency, the playground`, { concurrency: true }, () => {
  let worker, browser;
  before(async () => ([worker, browser] = await Promise.all([Worker.start(), launchBrowser()])));
  after(() => Promise.all([browser?.close(), worker?.stop()]));

  /** The page's clock stands still, so that only a test can make it idle. The clients' clocks run. */
  async function start(t, options) {
    const proxy = await TcpProxy.start(worker.url, ROUND_TRIP_MS / 2);
    const lab = await Lab.open(t, browser, proxy.url, options);
    t.after(() => proxy.stop());
    const { page } = lab;
    await page.clock.install({ time: 0 });
    await page.clock.pauseAt(3_600_000);
    await page.getByRole("button", { name: "Start the playground" }).dblclick();
    const playground = page.getByRole("region", { name: "Lock playground" });
    const inState = (state) => playground.locator(`[data-state=${state}]`);
    const card = (name) => playground.getByRole("group", { name });
    const button = (name, label) => card(name).getByRole("button", { name: label, exact: true });
    const log = playground.getByRole("listitem");
    await inState("waiting").nth(1).waitFor();
    return {
      lab,
      proxy,
      inState,
      button,
      holder: () => inState("holding").getAttribute("aria-label"),
      fenceOf: async (name) => Number(await card(name).locator("data").getAttribute("value")),
      logged: (words) => log.filter({ hasText: words }),
      says: (words) => playground.getByRole("status").filter({ hasText: words }).waitFor(),
    };
  }

  test("takes a double click as one, and refuses a holder frozen past its lease", async (t) => {
    const { lab, inState, button, holder, fenceOf, logged, says } = await start(t, {
      colorScheme: "dark",
    });
    const { mouse, keyboard, clock } = lab.page;
    const first = await holder();
    const early = await fenceOf(first);
    await button(first, "Write").dblclick();
    await says("wrote within the lease");
    // A slow double click, whose second half comes after the answer.
    await button(first, "Write").hover();
    await mouse.down({ clickCount: 2 });
    await mouse.up({ clickCount: 2 });
    await button(first, "Freeze").dblclick();

    const second = await holder();
    const late = await fenceOf(second);
    assert.ok(late > early, `${late} is not greater than ${early}`);
    await button(second, "Release").dblclick();
    const third = await holder();
    assert.ok((await fenceOf(third)) > late);
    await button(third, "Release").focus();
    await keyboard.press("Enter");
    await keyboard.press("Enter");
    await inState("idle").nth(1).waitFor();
    await says(`${third} has stamped the record with a greater fence`);

    await button(first, "Wake and write").dblclick();
    await says(/late write was refused.*The lock is free/);
    await logged("learns that its lease has ended").waitFor();
    assert.match(
      await logged("Refused").innerText(),
      RegExp(`fence ${early.toLocaleString("en")}`),
    );
    await button(first, "Queue").dblclick();
    assert.equal(await holder(), first);

    const once = { asks: 4, Accepted: 1, freezes: 1, releases: 2, wakes: 1, Refused: 1 };
    for (const [words, times] of Object.entries(once))
      assert.equal(await logged(words).count(), times, words);
    await clock.resume();
    await lab.assertAccessible();
    lab.assertClean();
  });

  test("sends nothing when left idle, and then explains a late write that is accepted", async (t) => {
    const { lab, proxy, inState, button, holder, logged, says } = await start(t, {
      viewport: { width: 390, height: 844 },
    });
    const { clock } = lab.page;
    const name = await holder();
    await clock.fastForward(IDLE_MS - 1);
    await button(name, "Write").hover();
    await clock.fastForward(IDLE_MS - 1);
    assert.equal(await logged("you are away").count(), 0, "a moving pointer keeps it awake");
    await clock.fastForward(1);
    await inState("idle").nth(2).waitFor();
    await says(/You were away.*The lock is free/);

    await button(name, "Queue").click();
    await button(name, "Freeze").click();
    await says("nobody is waiting");
    await clock.fastForward(IDLE_MS);
    const requests = [];
    proxy.onRequest = (bytes) => requests.push(...(String(bytes).match(/^[A-Z]+ \/\S*/gm) ?? []));
    await sleep(LEASE_MS);
    // A renewal may have been on its way at the freeze.
    assert.ok(requests.length <= 1, requests.join(", "));

    const place = () => button(name, "Queue").boundingBox();
    const { y } = await place();
    await button(name, "Wake and write").click();
    await says(`${name}'s lease had run out, yet the write was accepted`);
    await logged(/after its lease had ended.*Accepted/).waitFor();
    assert.equal(await inState("lost").getAttribute("aria-label"), name);
    assert.equal((await place()).y, y, "the longest advice moves no button");
    await lab.assertFits();
    lab.assertClean();
  });
});
