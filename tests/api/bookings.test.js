// The routes of resources, availability and erasure. Their rules are tested in tests/native.
import assert from "node:assert/strict";
import { after, test } from "node:test";

import { startHost, until } from "../support/index.ts";
import { booking, expectInvalid, expectProblem, expectStatus, volley } from "./helpers.js";

const host = await startHost({ vars: { STOREFRONT_TOKEN: "page" } });
after(() => host.stop());
const { api } = host;
const DAY = "from=2030-01-01T08:00:00Z&to=2030-01-01T12:00:00Z";

test("a class is declared, booked, changed, shown to a page and erased", async () => {
  const yoga = await expectStatus(200, api.put("/v1/resources/yoga", { capacity: "12" }));
  assert.deepEqual(yoga, { id: "yoga", capacity: 12, buffer_minutes: 0 });
  assert.deepEqual(await api.listAll("/v1/resources"), [yoga]);
  await expectProblem(404, "not_found", api.get("/v1/resources/judo"));
  const party = booking("yoga", { seats: 5, customer: "bo", metadata: { mats: 5 } });
  const { id, created_at } = await expectStatus(201, api.post("/v1/reservations", party));
  const patch = (body) => api.request("PATCH", `/v1/reservations/${id}`, body);
  const changed = await expectStatus(200, patch({ seats: 11 }));
  assert.deepEqual(
    [changed.seats, changed.metadata, changed.created_at],
    [11, { mats: 5 }, created_at],
  );
  assert.equal((await expectProblem(409, "slot_taken", patch({ seats: 13 }))).seats_available, 12);
  await expectProblem(409, "not_held", patch({ ttl_seconds: 60 }));
  await expectProblem(409, "in_use", api.put("/v1/resources/yoga", { capacity: 10 }));

  const page = { authorization: "Bearer page" };
  const free = await expectStatus(200, api.get(`/v1/availability?resource=yoga&${DAY}`, page));
  assert.deepEqual(
    free.items.map(({ seats }) => seats),
    [12, 1, 12],
  );

  const erasure = await expectStatus(200, api.post("/v1/erasures", { customer: "bo" }));
  assert.deepEqual(erasure, { reservations: 1 });
  const read = await expectStatus(200, api.get(`/v1/reservations/${id}`));
  assert.deepEqual([read.customer, read.metadata, read.seats], [null, null, 11]);
});

test("bad input is refused by name", async () => {
  const book = (changes) => api.post("/v1/reservations", booking("a", changes));
  const many = Array.from({ length: 101 }, (_, index) => `r${index}`);
  await expectInvalid(book({ any_of: ["b"] }), /^any_of: .* one of the two/);
  await expectInvalid(book({ resource: null }), /`resource`, or `any_of`/);
  await expectInvalid(
    book({ resource: null, any_of: many }),
    /^any_of: .* 1 to 100 entries, not 101/,
  );
  await expectInvalid(
    book({ resource: null, any_of: ["a", "\ufeffb"] }),
    /^any_of: .* byte order mark/,
  );
  await expectInvalid(book({ seats: 0 }), /^seats: /);
  await expectInvalid(api.put("/v1/resources/a", { buffer_minutes: -1 }), /^buffer_minutes: /);
  await expectInvalid(api.request("PATCH", "/v1/reservations/a", {}), /at least one of seats/);
  const ask = (query) => api.get(`/v1/availability?${query}`);
  await expectInvalid(ask(DAY), /^resource: /);
  await expectInvalid(ask(`${DAY}&resource=${many.join("&resource=")}`), /1 to 100 times, not 101/);
  await expectInvalid(ask("resource=a&from=2030-01-01T08:00:00Z"), /`to`/);
  await expectInvalid(ask(`resource=a&${DAY}&step_minutes=5`), /^step_minutes: needs duration/);
  const steps = [{ op: "eraseCustomer", customer: "ann" }];
  await expectInvalid(api.post("/v1/transactions", { steps }), /op: must be one of .*setResource/);
});

test("a volley overfills a class with no lock, and not with one", async () => {
  const seatsTaken = async (strategy) => {
    const sandbox = await api.sandbox({ strategy, work_ms: 100 });
    await expectStatus(200, sandbox.put("/v1/resources/yoga", { capacity: 12 }));
    const shot = { method: "POST", path: "/v1/reservations", body: booking("yoga", { seats: 3 }) };
    await volley(sandbox, Array(20).fill(shot));
    return 3 * (await sandbox.listAll("/v1/reservations")).length;
  };
  assert.equal(await seatsTaken("batched"), 12);
  await until("the race to be lost", async () => (await seatsTaken("none")) > 12);
});
