/* global jest, test, expect */
const { request } = require("node:http");
const { text } = require("node:stream/consumers");

const { Locks } = require("fencepost");

/** jsdom has no `fetch`, so its users bring one. */
function post(url, { method, headers, body }) {
  return new Promise((resolve, reject) => {
    const answer = (reply) =>
      resolve({
        status: reply.statusCode,
        headers: { get: (name) => reply.headers[name] },
        text: () => text(reply),
      });
    request(url, { method, headers }, answer).on("error", reject).end(body);
  });
}

test("a lock on Redis is taken and released under fake timers", async () => {
  jest.useFakeTimers();
  const options = { fetch: globalThis.fetch ? undefined : post };
  const [locks, other] = [0, 1].map(() => Locks.fromEnv(undefined, options));
  const tryOther = () => other.request("jest", { ifAvailable: true }, (lock) => lock !== null);
  expect(await locks.request("jest", tryOther)).toBe(false);
  expect(await tryOther()).toBe(true);
});

test("a failure from outside Jest's sandbox still names its cause", async () => {
  jest.useRealTimers();
  // Like those of Node's `fetch`, this error is no instance of the sandbox's `Error`.
  const failure = require("node:vm").runInNewContext(
    'new TypeError("fetch failed", { cause: { code: "ECONNREFUSED" } })',
  );
  const locks = Locks.fromEnv(undefined, { fetch: () => Promise.reject(failure) });
  await expect(locks.inspect("jest")).rejects.toThrow(/ECONNREFUSED/);
});
