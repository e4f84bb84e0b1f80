// Declares the store suite and the fault cases for one library.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { describe, test } from "node:test";
import { inspect } from "node:util";

import { TcpProxy } from "../../support/index.ts";
import { casesFor } from "../project/suites/index.js";
import * as faults from "./faults.js";

/** Its quotes would end a literal, and its marks would be taken for placeholders. */
export const AWKWARD = String.raw`'); DROP TABLE fencepost_locks; -- \' \\ \U0041 ? $1 $& é😀`;

const LIMIT = { timeout: 120_000 };

/**
 * A library on a store is `{ connect(t, url), locks(client) }`. `connect` gives a client that is
 * closed when the test ends.
 */
export async function open(t, library, url) {
  const locks = library.locks(await library.connect(t, url));
  // A lock that a failed test still holds would keep the process alive, to renew it.
  t.after(() => void locks.close());
  return locks;
}

/** The cases share two clients, as an application's requests do, and each has its own name. */
export function storeSuite(library, url, { kind = "redis", protocol } = {}) {
  test("the store suite", { concurrency: 6 }, async (t) => {
    const clients = [await library.connect(t, url), await library.connect(t, url)];
    const run = (check) => {
      const [locks, other] = clients.map((client) =>
        library.locks(client, protocol && { protocol }),
      );
      return check({ locks, other, name: randomUUID(), kind, isFenced: kind !== "redlock" });
    };
    const cases = Object.entries(casesFor({ kind, options: { protocol } }));
    await Promise.all(cases.map(([title, check]) => t.test(title, LIMIT, () => run(check))));
  });
}

/** `locks` goes through a proxy of the case's own, and `other` goes straight. */
export function networkFaults(library, url, cases = faults.ofTheNetwork) {
  describe("faults", { concurrency: 4 }, () => {
    for (const [title, check] of Object.entries(cases)) {
      test(title, LIMIT, async (t) => {
        const proxy = await TcpProxy.start(url);
        const [locks, other] = [await open(t, library, proxy.url), await open(t, library, url)];
        t.after(() => proxy.stop());
        // Connects, and loads the script or makes the table, so that a fault meets an operation.
        await locks.request(randomUUID(), () => {});
        await check({ locks, other, proxy, name: randomUUID() });
      });
    }
  });
}

/** `start` gives a server with `pause`, `resume`, `wipe`, `restart` and `stop`. The libraries take turns. */
export function serverFaults(title, libraries, start) {
  test(title, { concurrency: 1 }, async (t) => {
    const server = await start();
    t.after(() => server.stop());
    for (const [name, library] of Object.entries(libraries)) {
      await t.test(name, async (t) => {
        const url = library.urlOf(server);
        const [locks, other] = [await open(t, library, url), await open(t, library, url)];
        await locks.request(randomUUID(), () => {});
        for (const [title, check] of Object.entries(faults.ofTheServer)) {
          await t.test(title, LIMIT, () => check({ locks, other, server, name: randomUUID() }));
        }
      });
    }
  });
}

/** Each is `[attempt, code, message]`. */
export async function assertMistakes(mistakes, password) {
  for (const [attempt, code, message] of mistakes) {
    const isRight = (error) => {
      assert.equal(error.code, code, inspect(error));
      assert.match(error.message, message);
      return !inspect(error).includes(password);
    };
    await assert.rejects(async () => attempt(), isRight, String(attempt));
  }
}
