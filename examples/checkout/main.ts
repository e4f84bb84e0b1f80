// One customer's way through the shop. Each run makes its own two SKUs and its own account.
import { editCart, keepCart, onPaid, openCart, refund } from "./checkout.ts";
import { connect, must } from "./client.ts";
import { Follower } from "./follower.ts";

const { FENCEPOST_URL = "http://127.0.0.1:8787", API_TOKEN = "dev" } = process.env;
const api = connect(FENCEPOST_URL, API_TOKEN);
const run = crypto.randomUUID();
const [tea, cup, customer] = [`tea-${run}`, `cup-${run}`, `ann-${run}`];

const follower = new Follower(api);
async function show(what: string): Promise<void> {
  while (await follower.advance());
  const levels = [tea, cup].map((sku) => follower.stock.get(sku));
  const [teas, cups] = levels.map((stock) => `${stock?.on_hand} (${stock?.held} held)`);
  console.log(`${what}: tea ${teas}, cups ${cups}`);
}

const items = [tea, cup].map((sku) => ({ sku, quantity: 5 }));
must(await api.POST("/v1/imports/stock", { body: { items } }));
must(await api.POST("/v1/accounts", { body: { id: customer, balance: 0 } }));
const cart = await openCart(api, [{ sku: tea, quantity: 1 }]);
await show("opened");

await editCart(api, cart, [
  { sku: tea, quantity: 2 },
  { sku: cup, quantity: 1 },
]);
await show("edited");

const [short] = await editCart(api, cart, [{ sku: tea, quantity: 9 }]);
await show(`asked for ${short?.requested} of ${short?.available}`);

await keepCart(api, cart, 30 * 60);
await show("extended");

// A second stands for the half hour that the customer lets pass.
await keepCart(api, cart, 1);
while (follower.stock.get(tea)?.held) await follower.advance(10_000);
await show("expired");

const payment = { id: `payment-${run}`, cart, customer, amount: "19.90" };
const deliveries = await Promise.all([1, 2, 3].map(() => onPaid(api, payment)));
await show(`paid late (${deliveries.join(", ")})`);

await refund(api, payment);
const account = must(await api.GET("/v1/accounts/{id}", { params: { path: { id: customer } } }));
await show(`refunded ${account.balance}`);
