// The thread behind a `Link`.
import { parentPort, workerData } from "node:worker_threads";

import { TcpProxy } from "../../tests/support/tcp-proxy.ts";
import type { Traffic } from "./link.ts";

const proxy = await TcpProxy.start(workerData);
const traffic: Traffic = { httpRequests: 0 };

proxy.onRequest = (bytes) => {
  // No client here pipelines requests, so each one starts a read.
  if (bytes.toString("latin1", 0, 6) === "POST /") traffic.httpRequests += 1;
};

parentPort?.on("message", (roundTripMs: number | null) => {
  if (roundTripMs !== null) {
    proxy.delayMs = roundTripMs / 2;
    traffic.httpRequests = 0;
  }
  parentPort?.postMessage(traffic);
});
parentPort?.postMessage(proxy.url);
