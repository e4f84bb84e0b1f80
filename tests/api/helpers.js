import assert from "node:assert/strict";

import { isWorker } from "../support/index.ts";

/** A strategy that takes locks, and needs no server beside the host. */
export const OWN_LOCKS = isWorker ? "durable-object" : "sql-lease";

/** How many instances a sandbox can have. A second is a Worker's service binding. */
export const INSTANCES = isWorker ? 2 : 1;

export const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

/** The body of a reply that must have this status. */
export async function expectStatus(status, pending) {
  const reply = await pending;
  assert.equal(reply.status, status, JSON.stringify(reply.body));
  return reply.body;
}

/** The problem document of a reply that must be this error. */
export async function expectProblem(status, code, pending, detail = /./) {
  const { headers, body } = await pending;
  assert.deepEqual(
    [(await pending).status, body.status, body.code],
    [status, status, code],
    JSON.stringify(body),
  );
  assert.equal(headers.get("content-type"), "application/problem+json");
  assert.equal(headers.has("retry-after"), status === 503);
  assert.match(body.detail, detail);
  return body;
}

export const expectInvalid = (pending, detail) =>
  expectProblem(400, "invalid_request", pending, detail);

/** Fires a volley, and gives its lines in the order that they came. */
export async function volley(api, requests) {
  const response = await fetch(`${api.url}/v1/volleys`, {
    method: "POST",
    headers: { authorization: `Bearer ${api.token}` },
    body: JSON.stringify({ requests }),
  });
  const text = await response.text();
  assert.equal(response.status, 200, text);
  return text.trimEnd().split("\n").map(JSON.parse);
}

export const purchase = (sku) => ({
  method: "POST",
  path: `/v1/stock/${sku}/decrease`,
  body: { quantity: 1 },
});

/** The host's structured log lines of one kind. */
export const logged = (host, event) =>
  host.logs
    .filter((line) => line.startsWith("{"))
    .map((line) => JSON.parse(line))
    .filter((line) => line.event === event);

export const booking = (resource, changes) => ({
  resource,
  customer: "ann",
  start: "2030-01-01T09:00:00Z",
  end: "2030-01-01T10:00:00Z",
  ...changes,
});
