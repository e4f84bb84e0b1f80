// The default strategy needs few connections, however many shoppers and SKUs there are.
import { test } from "node:test";

import { crowdedShop } from "../load/crowded-shop.ts";

// The longest wait that a deployment can set, so that a slow machine fails no write.
const CROWD = { clients: 60, carts: 120, vars: { WAIT_MS: "25000" } };

for (const database of ["postgres", "mysql"]) {
  test(`60 shoppers, their reads and an import share 20 connections to ${database}`, async () => {
    await crowdedShop(database, CROWD);
  });
}
