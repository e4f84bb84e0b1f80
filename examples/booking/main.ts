// A day at the studio. Each run makes its own resources and customers.
import { connect, must } from "../checkout/client.ts";
import { bookSeries, freeHours, holdAnyChair, onPaid, weekly } from "./booking.ts";

const { FENCEPOST_URL = "http://127.0.0.1:8787", API_TOKEN = "dev" } = process.env;
const api = connect(FENCEPOST_URL, API_TOKEN);
const run = crypto.randomUUID();
const [yoga, ann, bob] = [`yoga-${run}`, `ann-${run}`, `bob-${run}`];
const chairs = [`window-${run}`, `door-${run}`];

for (const id of chairs) {
  const body = { buffer_minutes: 15 };
  must(await api.PUT("/v1/resources/{id}", { params: { path: { id } }, body }));
}
const morning = { start: "2030-03-19T09:00:00Z", end: "2030-03-19T13:00:00Z" };
async function showFreeHours(): Promise<void> {
  const starts = await freeHours(api, chairs, morning);
  console.log(`free at ${starts.map((start) => start.slice(11, 16)).join(", ")}`);
}

await showFreeHours();
const atNine = { start: "2030-03-19T09:00:00Z", end: "2030-03-19T10:00:00Z" };
for (const customer of [ann, bob, `cy-${run}`]) {
  const held = await holdAnyChair(api, chairs, atNine, customer);
  const isBooked = held !== undefined && (await onPaid(api, held.id));
  console.log(isBooked ? `booked the ${held.resource.split("-")[0]} chair` : "no chair is left");
}
await showFreeHours();

const params = { path: { id: yoga } };
must(await api.PUT("/v1/resources/{id}", { params, body: { capacity: 12 } }));
const tuesdays = weekly({ start: "2030-03-19T18:00", end: "2030-03-19T19:00" }, "Europe/London", 4);
await bookSeries(api, tuesdays.slice(2, 3), { resource: yoga, seats: 10, customer: bob });
for (const seats of [3, 2]) {
  const full = await bookSeries(api, tuesdays, { resource: yoga, seats, customer: ann });
  console.log(
    full ? `only ${full.seatsLeft} seats on ${full.times?.start}` : `booked ${seats} seats`,
  );
}
const query = { resource: yoga, customer: ann };
for (const { start } of must(await api.GET("/v1/reservations", { params: { query } })).items) {
  console.log(`yoga at ${start}`);
}

const erasure = must(await api.POST("/v1/erasures", { body: { customer: ann } }));
console.log(`erased ${erasure.reservations} reservations`);
await showFreeHours();
