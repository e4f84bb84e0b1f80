// One account that keeps running out of money, and out of what it bought.
import { randomInt } from "node:crypto";

import { oneOf } from "../chance.ts";
import { accepted, type Call, idsOf, type Workload } from "./workload.ts";

const [ACCOUNT, SYMBOL, BALANCE, PRICE] = ["savings", "GOLD", 1000, 100];

function order(): Call {
  const [side, quantity] = [oneOf(["buy", "sell"]), randomInt(1, 6)];
  const body = { account: ACCOUNT, symbol: SYMBOL, side, quantity };
  return { request: { kind: side, quantity }, method: "POST", path: "/v1/orders", body };
}

export const account: Workload = {
  name: "account",
  setup: [
    {
      request: { kind: "open", balance: BALANCE },
      method: "POST",
      path: "/v1/accounts",
      body: { id: ACCOUNT, balance: BALANCE },
    },
    {
      request: { kind: "quote", price: PRICE },
      method: "PUT",
      path: `/v1/prices/${SYMBOL}`,
      body: { price: PRICE },
    },
  ],
  probes: { [ACCOUNT]: order },
  reads: [{ request: { kind: "read" }, method: "GET", path: `/v1/accounts/${ACCOUNT}` }],
  nextWrite: order,
  expectedRows: (history) => idsOf(accepted(history, "buy", "sell")),
  storedRows: async (api) => (await api.listAll<{ id: string }>("/v1/orders")).map(({ id }) => id),
};
