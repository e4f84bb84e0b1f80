/* global jest, test, expect, beforeEach, afterEach */
const { Locks } = require("fencepost");

let locks;
beforeEach(() => {
  jest.useFakeTimers();
  locks = Locks.memory();
});
afterEach(() => jest.useRealTimers());

const codeOf = (promise) => promise.then(String, (error) => error.code);

test("a lock is granted while time stands still, and leaves no timer", async () => {
  const names = ["é", "é", "b"];
  const calls = names.map((name) => locks.request(name, (lock) => lock.name));
  expect(await Promise.all(calls)).toEqual(names);
  expect(jest.getTimerCount()).toBe(0);
});

test("a wait ends when its time has been advanced, and no sooner", async () => {
  await locks.acquire("a");
  const ended = jest.fn();
  codeOf(locks.acquire("a", { waitMs: 60_000 })).then(ended);
  await jest.advanceTimersByTimeAsync(59_999);
  expect(ended).not.toHaveBeenCalled();
  await jest.advanceTimersByTimeAsync(1);
  expect(ended).toHaveBeenCalledWith("busy");
});

test("a wait counts from the call, so time may be advanced in the same tick", async () => {
  await locks.acquire("a");
  const waits = [
    codeOf(locks.acquire("a", { waitMs: 1000 })),
    codeOf(locks.once("a", { waitMs: 1000, keepMs: 1000 }, () => {})),
  ];
  jest.advanceTimersByTime(1000);
  expect(await Promise.all(waits)).toEqual(["busy", "busy"]);
});

test("a lease is renewed as time is advanced", async () => {
  await locks.request("a", { leaseMs: 3000 }, async (lock) => {
    await jest.advanceTimersByTimeAsync(60_000);
    expect(lock.held).toBe(true);
  });
});

test("a lease without renewal runs out, and the next in line is granted", async () => {
  const first = await locks.acquire("a", { leaseMs: 60_000, renew: false });
  const onAbort = jest.fn();
  first.signal.addEventListener("abort", onAbort);
  const second = locks.acquire("a");
  await jest.advanceTimersByTimeAsync(50_000);
  expect(onAbort).not.toHaveBeenCalled();
  await jest.advanceTimersByTimeAsync(12_000);
  expect(onAbort).toHaveBeenCalledTimes(1);
  expect((await second).fence).toBeGreaterThan(first.fence);
});

test("time does not go back when the timers are faked anew", async () => {
  await jest.advanceTimersByTimeAsync(3_600_000);
  const lock = await locks.acquire("a", { leaseMs: 1000, renew: false });
  jest.useFakeTimers({ now: 0 });
  expect(lock.held).toBe(true);
  jest.advanceTimersByTime(1000);
  expect(lock.held).toBe(false);
});

test("a real timer is cleared even if timers have been faked since", async () => {
  jest.useRealTimers();
  const clearReal = jest.spyOn(globalThis, "clearTimeout");
  const lock = await locks.acquire("a", { leaseMs: 600_000 });
  clearReal.mockClear();
  jest.useFakeTimers();
  await lock.release();
  expect(clearReal).toHaveBeenCalled();
  jest.useRealTimers();
  clearReal.mockRestore();
});
