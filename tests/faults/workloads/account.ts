// Two accounts that pay each other, and keep running out of money and of what they bought.
import { randomInt, randomUUID } from "node:crypto";

import { oneIn, oneOf } from "../chance.ts";
import { accepted, type Call, transaction, type Workload, type Write } from "./workload.ts";

const ACCOUNTS = ["savings", "wallet"] as const;
const [SYMBOL, BALANCE, PRICE] = ["GOLD", 1000, 100];
const SIGNS: Record<string, number> = { deposit: 1, withdraw: -1, sell: 1, buy: -1 };

interface Entry {
  delta: string;
  reason: string;
  reference: string | null;
  order: string | null;
}

function open(id: string): Call {
  const body = { id, balance: BALANCE };
  return { request: { kind: "open", ...body }, method: "POST", path: "/v1/accounts", body };
}

function order(id: string): Write {
  const [side, quantity] = [oneOf(["buy", "sell"]), randomInt(1, 6)];
  return {
    request: { kind: side, id, quantity, amount: quantity * PRICE },
    method: "POST",
    path: "/v1/orders",
    body: { account: id, symbol: SYMBOL, side, quantity },
    step: { op: "placeOrder" },
  };
}

function pay(kind: string, id: string, amount: number): Write {
  const body = { amount, reference: randomUUID() };
  const path = `/v1/accounts/${id}/${kind}`;
  return { request: { kind, id, ...body }, method: "POST", path, body, step: { op: kind, id } };
}

/** In either direction. With the deposit first, a refusal has to undo it. */
function transfer(): Call {
  const [from, to] = oneIn(2) ? ACCOUNTS : [ACCOUNTS[1], ACCOUNTS[0]];
  const amount = randomInt(1, BALANCE);
  const steps = [pay("withdraw", from, amount), pay("deposit", to, amount)];
  return transaction(...(oneIn(2) ? steps : steps.toReversed()), ...(oneIn(3) ? [order(to)] : []));
}

export const account: Workload = {
  name: "accounts",
  setup: [
    ...ACCOUNTS.map(open),
    {
      request: { kind: "quote", price: PRICE },
      method: "PUT",
      path: `/v1/prices/${SYMBOL}`,
      body: { price: PRICE },
    },
  ],
  probes: Object.fromEntries(ACCOUNTS.map((id) => [id, () => order(id)])),
  reads: ACCOUNTS.map((id) => ({
    request: { kind: "read", id },
    method: "GET",
    path: `/v1/accounts/${id}`,
  })),

  nextWrite() {
    if (oneIn(3)) return transfer();
    if (oneIn(2)) return order(oneOf(ACCOUNTS));
    return pay(oneOf(["deposit", "withdraw"]), oneOf(ACCOUNTS), randomInt(1, BALANCE / 2));
  },

  expectedRows: (history) => [
    ...accepted(history, "buy", "sell").map(({ answer }) => `order ${answer?.id}`),
    ...accepted(history, "open").map(({ request }) => `${request.id} open ${BALANCE} null`),
    ...accepted(history, ...Object.keys(SIGNS)).map(({ request, answer }) => {
      const { id, kind, amount, reference } = request;
      return `${id} ${kind} ${Number(SIGNS[kind]) * Number(amount)} ${reference ?? answer?.id}`;
    }),
  ],

  async storedRows(api) {
    const rows = (await api.listAll<{ id: string }>("/v1/orders")).map(({ id }) => `order ${id}`);
    for (const id of ACCOUNTS) {
      const entries = await api.listAll<Entry>(`/v1/accounts/${id}/entries`);
      rows.push(
        ...entries.map((it) => `${id} ${it.reason} ${it.delta} ${it.reference ?? it.order}`),
      );
    }
    return rows;
  },
};
