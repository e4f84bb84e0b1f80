// What the costliest requests do to an isolate, which Cloudflare ends at 128 MB and workerd does not.
//
//   node tests/api/memory.ts [TEXT]   every case, or those whose name contains TEXT
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

import { collectingPrelude, Meter } from "../../bench/api/meter.ts";
import { Api, type Reply, times, Worker } from "../support/index.ts";
import { ignorePages, stall } from "./stall.ts";

const MB = 1_000_000;
const MOST_BYTES = 64 * MB;
/** A refusal may cost a few copies of a body of 2 MB. */
const MOST_GROWTH_FOR_A_REFUSAL = 16 * MB;

interface Case {
  send: (api: Api) => Promise<number[]>;
  /** The first must be among the answers, and the others may be. */
  statuses: [number, ...number[]];
  isRefusal?: true;
}

const list = (count: number, item: (at: number) => string): string =>
  `[${Array.from({ length: count }, (_, at) => item(at)).join()}]`;
const nested = list(3300, () => `${'{"":'.repeat(120)}0${"}".repeat(120)}`);

const post = (path: string, body: (part: number) => string, count = 1) => {
  return async (api: Api): Promise<number[]> => {
    const replies: Reply[] = await times(count, (part) => api.post(path, body(part)));
    return replies.map(({ status }) => status);
  };
};
const refused = (path: string, body: string, status = 400): Case => ({
  send: post(path, () => body),
  statuses: [status],
  isRefusal: true,
});
const imports = (count: number, item: (name: string) => unknown, length = 1000): Case => {
  const items = (part: number) => list(length, (at) => JSON.stringify(item(`${part}-${at}-`)));
  return {
    send: post("/v1/imports/stock", (part) => `{"items":${items(part)}}`, count),
    statuses: [200, 503],
  };
};
const longest = (name: string, filler: string): string => name + filler.repeat(200 - name.length);
const longItem = (filler: string) => (name: string) => {
  const sku = longest(name, filler);
  return { sku, quantity: 1, reference: sku };
};

/** Stores over a page of reservations with the most metadata, and asks `count` times for all. */
const pages = (count: number, idleReaders = 0): Case => ({
  send: async (api) => {
    const slot = { start: "2030-01-01T09:00Z", end: "2030-01-01T10:00Z", customer: "ann" };
    const metadata = { a: "x".repeat(16_376) };
    for (let at = 0; at < 200; at += 1) {
      await api.post("/v1/reservations", { ...slot, resource: `${at}`, metadata });
    }
    const path = "/v1/reservations?limit=1000";
    const read = async (): Promise<number> => (await api.get(path)).status;
    const statuses = await times(count, read);
    const readers = [];
    while (readers.length < idleReaders) {
      readers.push(ignorePages(api, readers.length));
      statuses.push(await read());
    }
    for (const reader of readers) reader.destroy();
    return statuses;
  },
  statuses: idleReaders ? [503, 200] : [200, 503],
});

const cases: Record<string, Case> = {
  "nested objects as work_ms": refused("/v1/sandboxes", `{"work_ms":${nested}}`, 413),
  "nested objects as a quantity": refused("/v1/stock/a/decrease", `{"quantity":${nested}}`),
  "nested objects as a name": refused("/v1/orders", `{"account":${nested}}`),
  "nested objects as a time": refused("/v1/reservations", `{"start":${nested}}`),
  "nested objects as metadata": refused("/v1/reservations", `{"metadata":{"a":${nested}}}`),
  "nested objects as a lease's length": refused("/v1/locks/a/acquire", `{"lease_ms":${nested}}`),
  "nested objects as a step of a queue": refused("/v1/locks/a/queue", `{"acquire":${nested}}`),
  "nested objects as an import's item": {
    send: post("/v1/imports/stock", () => `{"items":[{"sku":"a","quantity":${nested}}]}`),
    statuses: [200],
    isRefusal: true,
  },
  "290,000 tiny items": refused("/v1/imports/stock", `{"items":${list(290_000, () => '{"":0}')}}`),
  "80,000 lines": refused(
    "/v1/holds",
    `{"lines":${list(80_000, () => '{"sku":"a","quantity":1}')}}`,
  ),
  "the largest import": imports(1, longItem("🍵")),
  "50 of the largest imports at once": imports(50, longItem("🍵")),
  "the largest import, beside as much as leaves it room": {
    send: async (api) => {
      const [lesser, largest] = [imports(1, longItem("🍵"), 900), imports(1, longItem("🫖"))];
      return (await Promise.all([lesser.send(api), largest.send(api)])).flat();
    },
    statuses: [200, 503],
  },
  "50 imports of 200-letter names at once": imports(50, longItem("x")),
  "50 ordinary imports at once": imports(50, (sku) => ({ sku, quantity: 1 })),
  "200 imports of invalid items at once": imports(200, () => 0),
  "50 of the largest imports at once, and as many in a sandbox": {
    send: async (api) => {
      const clients = [api, await api.sandbox({ strategy: "batched" })];
      return (await Promise.all(clients.map(imports(50, longItem("🍵")).send))).flat();
    },
    statuses: [200, 503],
  },
  "the largest page": pages(1),
  "50 of the largest pages at once": pages(50),
  "50 of the largest pages that nobody reads": pages(1, 50),
  "12 confirms and cancels of the largest holds at once": {
    send: async (api) => {
      const item = (at: number) => JSON.stringify({ sku: longest(`${at}-`, "🍵"), quantity: 1 });
      const lines = list(500, item);
      await api.post("/v1/imports/stock", `{"items":${lines.replaceAll(":1}", ":50}")}}`);
      const ids: string[] = [];
      while (ids.length < 12) ids.push((await api.post("/v1/holds", `{"lines":${lines}}`)).body.id);
      const end = (at: number) => api.post(`/v1/holds/${ids[at]}/${at % 2 ? "confirm" : "cancel"}`);
      return times(12, async (at) => (await end(at)).status);
    },
    statuses: [200, 503],
  },
  "500 holds of 500 lines at once": {
    send: async (api) => {
      const lines = list(500, (at) => `{"sku":"${at}","quantity":1}`);
      await api.post("/v1/imports/stock", `{"items":${lines.replaceAll(":1}", ":500}")}}`);
      return post("/v1/holds", () => `{"lines":${lines}}`, 500)(api);
    },
    statuses: [201, 503],
  },
  "50 volleys of 500 at once": {
    send: async (api) => {
      const sandbox = await api.sandbox({ strategy: "batched" });
      await sandbox.put("/v1/stock/a", { quantity: 1 });
      const sale = '{"method":"POST","path":"/v1/stock/a/decrease","body":{"quantity":1}}';
      const init = {
        method: "POST",
        headers: { authorization: `Bearer ${sandbox.token}` },
        body: `{"requests":${list(500, () => sale)}}`,
      };
      return times(50, async () => {
        const response = await fetch(`${api.url}/v1/volleys`, init);
        await response.text();
        return response.status;
      });
    },
    statuses: [200, 503],
  },
  "100 uploads with no token that stall": {
    send: (api) => times(100, () => stall(new Api(api.url), "/v1/imports/stock", 2 * MB)),
    statuses: [401],
    isRefusal: true,
  },
  "100 uploads with a token that stall": {
    send: (api) => times(100, () => stall(api, "/v1/imports/stock", 2 * MB)),
    statuses: [408, 503],
  },
};

async function measure(name: string, { send, statuses, isRefusal }: Case): Promise<void> {
  const worker = await Worker.start({ prelude: collectingPrelude() });
  try {
    const api = new Api(worker.directUrl, worker.api.token);
    await api.put("/v1/stock/warm", { quantity: 1 });
    const meter = await Meter.attach(worker);
    const idle = await meter.bytesInUse();
    const sending = send(api);
    let [peak, answers]: [number, number[] | undefined] = [idle, undefined];
    while (!answers) {
      answers = await Promise.race([sending, sleep(250, undefined)]);
      peak = Math.max(peak, await meter.bytesInUse());
    }
    await meter.stop();
    const counts = [...Map.groupBy(answers, (status) => status)].map(
      ([status, { length }]) => `${length} x ${status}`,
    );
    const [from, to] = [idle, peak].map((bytes) => (bytes / MB).toFixed(0));
    console.log(`${name}: from ${from} to ${to} MB; ${counts.join(", ")}`);
    assert.ok(answers.includes(statuses[0]) && answers.every((one) => statuses.includes(one)));
    assert.ok(peak < (isRefusal ? idle + MOST_GROWTH_FOR_A_REFUSAL : MOST_BYTES), "too much");
  } finally {
    await worker.stop();
  }
}

for (const [name, each] of Object.entries(cases)) {
  if (!name.includes(process.argv[2] ?? "")) continue;
  await measure(name, each).catch((error: Error) => {
    console.error(`FAILED ${name}: ${error.message}`, error.cause ?? "");
    process.exitCode = 1;
  });
}
